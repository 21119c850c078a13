// In PyTorch's recorder, a collective that ended on some members stays unfinished on others.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

struct StuckGpu {
  PlacedCall held;  // The rank's oldest unfinished call.
  Rank finished_on = 0;
};

// In order of rank. The shim's traces give none: it may simply not have seen a call end.
std::vector<StuckGpu> find_stuck_gpus(const Job& job);

}  // namespace ddpdiag
