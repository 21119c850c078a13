// Cycles in the wait-for graph.
#pragma once

#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// The ranks of a cycle from which no other cycle is waited for. Empty if there is none. Ranks that
// only queue behind it are left out.
RankSet closed_cycle(const std::vector<WaitEdge>& edges);

}  // namespace ddpdiag
