// Which stage of a pipeline each rank is, by whom it sends to.
#pragma once

#include <vector>

#include "analyzers/pace/wait_history.h"

namespace ddpdiag {

inline constexpr int no_stage = -1;

// For each of the ranks: its place among those of its pipeline, in order of rank.
std::vector<int> stages_of(const Job& job, const TiedRanks& ranks);

}  // namespace ddpdiag
