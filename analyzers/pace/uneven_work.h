// Time that every rank loses at the same call, because another one of them is last each time.
#pragma once

#include <functional>

#include "analyzers/pace/schedule.h"

namespace ddpdiag {

struct UnevenWork {
  double lost_share = 0;
  const Member* member = nullptr;  // One of the ranks, and the call at which they differ the most.
  Stack meeting;
  std::size_t rounds = 0;      // How many steps were compared; 0 if only stacks were seen.
  std::size_t most_often = 0;  // The most of those in which one and the same rank worked longest.
};

// For each role, the lanes that share its work.
using Teams = std::vector<std::vector<std::size_t>>;

// With each piece of work spread evenly over its team.
Work evened_out(Work work, const Teams& teams);

// `share` is what evening out the work saves of the `observed` time. Nothing if too little of that
// is due to work that differs from step to step.
std::optional<UnevenWork> uneven_work_in(const Schedule& schedule, const Work& work,
                                         const Teams& teams, double share, Seconds observed);

// For ranks whose calls have no times.
std::optional<UnevenWork> estimate_uneven_work(const TiedRanks& ranks, bool has_slow_ranks);

// Calls `visit(member, sample, waits)` with each sample that was taken while, on the same host,
// some ranks waited and others worked.
void for_each_split_sample(
    const TiedRanks& ranks,
    const std::function<void(const Member&, const StackSample&, bool waits)>& visit);

}  // namespace ddpdiag
