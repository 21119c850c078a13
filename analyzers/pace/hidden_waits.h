// Waits that no recorded call shows, such as a library's own all-reduce. They look like work, and
// would make a slow rank's victims look slow as well.
#pragma once

#include "analyzers/pace/replay.h"
#include "analyzers/pace/suspects.h"

namespace ddpdiag {

// A suspect's long pieces of work are waits if, whenever they begin, they end a fixed time after
// the last lane of its role has come to the same place. Takes those out of `work`, and tells
// whether there were any.
bool remove_hidden_waits(Work& work, const Replay& replay, const Suspects& suspects);

}  // namespace ddpdiag
