// A delay, held against what else was seen of its ranks: their stacks, cores and loaders.
#pragma once

#include <optional>
#include <vector>

#include "analyzers/pace/hot_lines.h"
#include "analyzers/pace/losses.h"

namespace ddpdiag {

struct SlowRanks {
  RankSet ranks;
  RankSet in_stages;  // Those of them that are whole stages of a pipeline.
  std::size_t stage_count = 0;
  RankSet pollers;  // As late, but only since they poll for something meanwhile. No culprits.
  const WaitHistory* worst = nullptr;
  const WaitHistory* peer = nullptr;
  double own_share = 0;  // Of the time: the work of the worst, and of its peers.
  double peers_share = 0;
  double lost_share = 0;
  bool is_further = false;
  std::optional<double> rebalancing_share;
  Seconds observed = 0;            // The time that the shares are of.
  bool is_of_recent_time = false;  // That is the time since it began.
  Period period;
  std::optional<std::vector<HotLine>> lines;  // The worst's. Nothing without samples.
};

// Nothing if mending those ranks would save too little after all.
std::optional<SlowRanks> slow_ranks_of(const Schedule& schedule, const Delay& delay,
                                       Seconds observed);

}  // namespace ddpdiag
