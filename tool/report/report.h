// What every report format is made from.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

struct Report {
  std::span<const Snapshot> snapshots;
  const Diagnosis& diagnosis;
};

}  // namespace ddpdiag
