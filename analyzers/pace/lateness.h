// How much longer than its peers a rank worked as time went by, and when that began or ended.
#pragma once

#include "analyzers/model/pace.h"
#include "analyzers/pace/wait_history.h"

namespace ddpdiag {

// The contract's: a smaller loss is no slowdown.
inline constexpr double least_lost_share = 0.1;

// The least that shows a rank to be late again and again.
inline constexpr std::size_t fewest_late_stretches = 5;
inline constexpr Seconds shortest_observation = 2.5;
inline constexpr Seconds least_delay_per_step = 0.002;

// A stretch of time, and how much longer than its peers one rank worked in it.
struct Stretch {
  Seconds from = 0;
  Seconds length = 0;
  Seconds late = 0;

  [[nodiscard]] double share() const { return late / length; }
};

// Chance alone makes some rank the latest, and the more so the more ranks there are.
bool is_beyond_chance(std::span<const Stretch> stretches, std::size_t rank_count);

// Those of the rank that waits the least, from `from` on.
std::vector<Stretch> stretches_without_pauses(const TiedRanks& ranks, Seconds from);

// Where a rank was late for only a part of its history: that part, and the loss within it.
struct Period {
  std::optional<Seconds> began;
  std::optional<Seconds> ended;
  double lost_meanwhile = 0;
};
Period late_period(const WaitHistory& rank, const TiedRanks& peers);

// When the lateness began that lasts to the end, for the rank that is latest now.
std::optional<Seconds> recent_onset(const TiedRanks& ranks);

Timeline timeline_of(const TiedRanks& ranks);

}  // namespace ddpdiag
