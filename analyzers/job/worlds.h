// Sorts ranks by their latest default group. One command may start many, one after another or side
// by side, and several commands may share a folder. They are never mixed.
#pragma once

#include "analyzers/job/store_servers.h"

namespace ddpdiag {

struct World {
  std::vector<Member> members;  // With their ranks in it. Two may claim one rank.
  bool is_assumed = false;      // Its hosts fit together, but were not seen to have met.
};

// The members of each snapshot must be together, in order of their start.
std::vector<World> find_worlds(std::vector<Member> members, const StoreServers& servers);

// On one host's clock.
bool ended_before(const Member& earlier, const Member& later);

}  // namespace ddpdiag
