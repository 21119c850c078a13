// Time that every rank loses at the same call, because another one of them is last each time.
#pragma once

#include <functional>

#include "analyzers/pace/lateness.h"

namespace ddpdiag {

struct UnevenWork {
  double lost_share = 0;
  double mean_share = 0;           // With what some ranks lose more than others.
  const Member* member = nullptr;  // One of the ranks, and the call at which it lost the most.
  Stack meeting;
  std::size_t rounds = 0;      // How often the ranks met there; 0 if only stacks were seen.
  std::size_t most_often = 0;  // The most of those in which one and the same rank was last.
};

std::optional<UnevenWork> find_uneven_work(const Job& job, const TiedRanks& ranks,
                                           bool has_slow_ranks);

// Calls `visit(member, sample, waits)` with each sample that was taken while, on the same host,
// some ranks waited and others worked.
void for_each_split_sample(
    const TiedRanks& ranks,
    const std::function<void(const Member&, const StackSample&, bool waits)>& visit);

}  // namespace ddpdiag
