// How fast a job goes, and what holds it back.
#pragma once

#include "analyzers/model/location.h"
#include "analyzers/model/trace.h"

namespace ddpdiag {

enum class SlowCause : std::uint8_t { slow_rank, uneven_work, input_bound };

struct Slowdown {
  SlowCause cause = SlowCause::slow_rank;
  RankSet culprits;
  double lost_share = 0;  // Of the observed time: what the job would save without it.
  std::string summary;
  std::vector<std::string> evidence;
  std::vector<Location> locations;
  std::string fix;
  std::vector<std::string> hosts;  // The culprits'.
};

// A rank's latest few seconds, or its latest few steps if those are longer.
struct RankPace {
  Rank rank = 0;
  std::optional<std::uint64_t> step;  // How many it has made.
  std::optional<Seconds> step_time;
  std::optional<double> waiting;  // The share of its time in which it waits for its peers.
};

// The observed time, cut into stretches.
struct Timeline {
  struct Lateness {
    Rank rank = 0;
    std::vector<double> shares;  // Of each stretch: how much longer it worked than most ranks.
  };
  std::vector<Seconds> ends;        // Since the observed time began.
  std::vector<Seconds> step_times;  // 0 where no step was seen.
  std::vector<Lateness> latest;     // Of the few ranks that were late the most, the worst first.
};

struct JobPace {
  std::vector<Slowdown> slowdowns;  // The costliest first.
  std::vector<RankPace> ranks;      // In order. Empty if nothing is known of any.
  Timeline timeline;
};

}  // namespace ddpdiag
