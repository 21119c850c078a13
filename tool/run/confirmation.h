// A hang is told only if a second, closer look shows it too.
#pragma once

#include <functional>
#include <memory>

#include "tool/run/diagnosed_snapshots.h"

namespace ddpdiag {

struct ConfirmedHang {
  std::unique_ptr<DiagnosedSnapshots> seen;  // Null if the closer look showed none.
  bool is_proven = false;  // The checker found its proof to hold in a later snapshot.
};

// `look_closely` takes native stacks, and may give null.
ConfirmedHang confirm(const DiagnosedSnapshots& first,
                      const std::function<std::unique_ptr<DiagnosedSnapshots>()>& look_closely);

}  // namespace ddpdiag
