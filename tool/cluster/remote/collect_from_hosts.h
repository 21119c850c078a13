// Runs `ddpdiag collect` on every host at once, and reads the snapshots as they arrive.
#pragma once

#include "analyzers/model/snapshot.h"
#include "tool/cluster/remote/remote_command.h"

namespace ddpdiag {

// In the order of the hosts. One that gives no snapshot gets one that says why. Progress goes to
// stderr. Throws Error if no host answers.
std::vector<Snapshot> collect_from_hosts(const ClusterOptions& options, Seconds watch);

}  // namespace ddpdiag
