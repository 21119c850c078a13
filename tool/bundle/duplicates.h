// One process can be in several snapshots: a host was asked under two names, or one rank's `run`
// saw another rank hold the master's port.
#pragma once

#include <span>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// Keeps the copy that has its ring, or else the first.
void drop_duplicates(std::span<Snapshot> snapshots);

}  // namespace ddpdiag
