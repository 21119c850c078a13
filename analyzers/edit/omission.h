// Two ranks went from one call to different ones. One of those comes first in the program, and is
// the call that the other rank left out.
#pragma once

#include "analyzers/edit/departure.h"
#include "analyzers/evidence/fork_candidates.h"

namespace ddpdiag {

struct Omission {
  // What shows which call comes first, the weakest first.
  enum class Ground : std::uint8_t {
    lines,    // Their numbers.
    source,   // Only that one can be left out, or the loop's variable has moved on.
    habit,    // It was due.
    routine,  // It was due, and nobody had ever gone from the last call to the other one.
  };

  const Move* maker = nullptr;
  const Move* lacker = nullptr;
  Ground ground = Ground::lines;
};

// It points into the departure. Nothing if neither call is known to come first.
std::optional<Omission> find_omission(const Departure& departure);

// The calls that are due before the lacker's own, if the first of them is the maker's.
std::span<const Step> skipped_calls(const Move& maker, const Move& lacker);

// What in the user's code can have led the lacker past the maker's call.
ForkCandidates gates_between(const Move& maker, const Move& lacker);

// The loops that the lacker has left and the maker is still in, outermost first.
std::vector<Frame> loops_left(const Move& maker, const Move& lacker);

}  // namespace ddpdiag
