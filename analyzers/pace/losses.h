// What a job loses to slow ranks, to heavy stages and to uneven work: each is taken out of its
// schedule in turn, and the replay says what that saves.
#pragma once

#include <optional>
#include <vector>

#include "analyzers/pace/replay.h"
#include "analyzers/pace/suspects.h"
#include "analyzers/pace/uneven_work.h"

namespace ddpdiag {

// The fewest suspects whose excess gives nearly all that could be saved.
struct Delay {
  std::vector<Suspect> suspects;  // The one with the most excess first.
  double lost_share = 0;
  bool is_further = false;                  // The saving comes on top of that of the delay before.
  std::optional<double> rebalancing_share;  // For stages: what spreading their work would save.
};

struct Losses {
  std::vector<Delay> delays;
  std::optional<UnevenWork> uneven;  // With every suspect as fast as its peers.
  Seconds observed = 0;              // Without pauses: the time that the shares are of.
};

// Only those that reach the least share.
Losses find_losses(const Replay& replay);

std::vector<std::size_t> lanes_of(const Schedule& schedule, const Suspect& suspect);

}  // namespace ddpdiag
