// Which gates on the way to a call can have turned another rank away, going by stacks alone.
#pragma once

#include "analyzers/program/call_path.h"
#include "analyzers/program/gates.h"

namespace ddpdiag {

struct PlacedGate {
  Gate gate;
  std::size_t depth = 0;         // Of its frame in the maker's path.
  bool is_seen = false;          // The lacker's stack is on its other arm.
  bool is_passed_again = false;  // The lacker has come by it since, in a later turn.
};

struct ForkPaths {
  CallPath maker;
  CallPath lacker;
  CallPath last_common;
  // Where the two are now, with their loops' counters. Empty if they have gone on since.
  CallPath live_maker;
  CallPath live_lacker;
};

struct ForkCandidates {
  std::vector<PlacedGate> gates;  // In the order in which a rank comes by them.
  std::size_t depth = 0;          // Of the first frame in which the paths differ.
  // The gates are all that the user's code has between the two, from that frame on.
  bool is_complete = false;
};

ForkCandidates find_fork_candidates(const Sources& sources, const ForkPaths& paths);

}  // namespace ddpdiag
