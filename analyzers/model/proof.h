// The proof of a deadlock: claims about calls, threads and ranks, each of which holds for as long
// as the claims that it names do. None of them can be the first to fail, so none ever does.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzers/model/rank_set.h"

namespace ddpdiag {

enum class ThreadState : std::uint8_t {
  free,     // It could make any call.
  in_call,  // In a call that must wait, with no timeout shorter than the default.
  joining,  // It waits for a known thread, and moves only if that one does.
  service,  // A library's own thread, which makes no call.
};

// "The members of this call never all take part in it."
struct StuckCall {
  enum class Reason : std::uint8_t {
    absent,     // The peer has not made it, and is a stuck rank.
    closed,     // The peer has not made it, and has closed the group.
    died,       // The peer died in it.
    mismatch,   // The peer made another call in its place: `peer_call`.
    held_back,  // The peer's `peer_call` is queued on a stream behind its stuck call `behind`.
  };

  Rank rank = 0;
  std::uint64_t call = 0;  // By Call::order, as the other two are.
  Reason reason = Reason::absent;
  Rank peer = 0;
  std::uint64_t peer_call = 0;
  std::uint64_t behind = 0;
};

// "This thread never makes another call."
struct StuckThread {
  Rank rank = 0;
  int tid = 0;
  ThreadState state = ThreadState::in_call;
  // In a call: since when, and either the stuck call that it waits for or behind, or the stuck rank
  // that has yet to create a group with it.
  double since = 0;
  std::uint64_t call = 0;
  Rank creation_awaits = -1;
};

struct Proof {
  std::vector<StuckThread> threads;  // The first one is the thread whose program cannot go on.
  std::vector<StuckCall> calls;
  RankSet ranks;  // "It never makes another call": it has ended, or all its threads are stuck.

  std::vector<std::string> steps;  // The claims as sentences.
  std::vector<std::string> assumptions;
};

}  // namespace ddpdiag
