// Calls with equal arguments pair up whatever lines they come from. So a rank that made one call
// more can run on for hours, a call behind, until two calls meet that differ.
#pragma once

#include "analyzers/edit/routine.h"

namespace ddpdiag {

struct Drift {
  const Group* group = nullptr;
  // The first pair of calls that did not belong together, of those that are held. 0 if none is.
  std::uint64_t first_seq = 0;
  bool is_whole = false;  // There was none before it.
  // Of each place, how many more calls `one` has made than `other`.
  std::map<PlaceId, std::int64_t> surplus;
};

// In the group of the call of `one`, if that is why the two sides do not meet.
std::optional<Drift> find_drift(Routines& routines, const RankClass& one, const RankClass& other);

}  // namespace ddpdiag
