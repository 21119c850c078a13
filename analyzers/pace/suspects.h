// Which ranks work longer than their peers again and again, and which roles longer than the others.
#pragma once

#include <span>
#include <vector>

#include "analyzers/pace/schedule.h"

namespace ddpdiag {

// One lane among those of its role, or a whole role among the roles.
struct Suspect {
  std::size_t role = 0;
  std::optional<std::size_t> lane;
  Seconds own_work = 0;  // Of one lane, over all rounds.
  Seconds peers_work = 0;
  std::vector<std::size_t> peers;  // A few of the lanes that it was compared with.
  std::vector<Seconds> excess;     // In each round.

  [[nodiscard]] Seconds excess_work() const { return own_work - peers_work; }
};

struct Suspects {
  std::vector<Suspect> ranks;  // In both, the one with the most excess comes first.
  std::vector<Suspect> roles;
  // For each role: the mean of each piece of work, over its lanes that are no suspects.
  std::vector<std::vector<float>> usual_work;
  // For each role: its lanes, but for those with next to no work.
  std::vector<std::vector<std::size_t>> working_lanes;
};

Suspects find_suspects(const Schedule& schedule, const Work& work);

// Piece by piece. The lanes are of one role.
std::vector<float> mean_work(const Work& work, std::span<const std::size_t> lanes);
std::vector<Seconds> work_by_round(const Schedule& schedule, std::span<const float> pieces);

}  // namespace ddpdiag
