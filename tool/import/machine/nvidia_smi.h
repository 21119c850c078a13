// Reads the output of `nvidia-smi -q`.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "analyzers/model/machine.h"

namespace ddpdiag {

struct GpuQuery {
  std::vector<Reading> readings;
  std::optional<Seconds> date;  // See line_times.h.
};

// Nothing if the text has none. Of several, the last.
std::optional<GpuQuery> read_nvidia_smi(std::string_view text);

}  // namespace ddpdiag
