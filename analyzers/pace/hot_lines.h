// The lines at which late ranks spend their time, from sampled stacks.
#pragma once

#include "analyzers/pace/lateness.h"
#include "analyzers/pace/schedule.h"

namespace ddpdiag {

// The samples whose innermost line of the user's is the same.
struct HotLine {
  const Member* member = nullptr;
  Stack stack;       // The commonest of them.
  double share = 0;  // Of the rank's time.
  double peers_share = 0;
  bool sleeps = false;  // In most of them.

  [[nodiscard]] double excess() const { return share - peers_share; }
};

// Where a lane spends time that its peers do not, the most first. Nothing without samples.
std::optional<std::vector<HotLine>> lines_of_slow_rank(const Lane& slow,
                                                       const std::vector<const Lane*>& others,
                                                       const Period& period, double lost_share);

// Where data is loaded while the ranks wait for it. Shares are of those samples.
std::vector<HotLine> lines_of_loaders(const TiedRanks& ranks);

// Where ranks are while others on their host wait for them. Shares are of those samples.
std::vector<HotLine> lines_of_late_arrivals(const TiedRanks& ranks);

}  // namespace ddpdiag
