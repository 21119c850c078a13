// The ways in which a hung job may yet free itself. A proof says that no call can finish. It leaves
// open that one is aborted or fails, and that the program goes on from there.
//
// These hold up a kill, and never change a verdict.
#pragma once

#include "analyzers/model/recovery.h"
#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// `proof` is null for a stall, for which only what the program has set up is listed.
std::vector<Recovery> recoveries_of(const Job& job, const WaitGraph& graph, const Proof* proof);

}  // namespace ddpdiag
