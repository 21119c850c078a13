// Takes a role's excess out of its work. Two roles make other calls, so no piece of one can stand
// for a piece of the other: a stage's excess may lie in its forward, its backward, both or neither.
#pragma once

#include <vector>

#include "analyzers/pace/replay.h"
#include "analyzers/pace/suspects.h"

namespace ddpdiag {

// For each role, what to take from each piece of its lanes. Empty for a role that is no suspect.
// A few ways to cut are tried. The one that leaves pieces most like the other roles' wins, and of
// equals the fastest, since a pipeline is fastest when its stages are alike.
std::vector<std::vector<float>> best_cuts(const Replay& replay, const Work& work,
                                          const Suspects& suspects);

void apply_cuts(Work& work, const Role& role, const std::vector<float>& cuts);

// With as much work in all, and an equal share of it for each role.
Work rebalanced(const Schedule& schedule, Work work, const Suspects& suspects);

}  // namespace ddpdiag
