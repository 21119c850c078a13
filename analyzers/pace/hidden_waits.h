// Waits that no recorded call shows, such as a library's own all-reduce. They look like work, and
// would hide uneven work, or make a slow rank's victims look slow as well.
#pragma once

#include "analyzers/pace/replay.h"

namespace ddpdiag {

// Pieces of work are waits if, whenever they begin, they end a fixed time after the last lane of
// their role has come to the same place.
Work without_hidden_waits(const Replay& replay, Work work);

}  // namespace ddpdiag
