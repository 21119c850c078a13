// Finds the calls that do not meet.
#pragma once

#include "analyzers/edit/sides.h"
#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// The earliest mismatch of any group. Without one: ranks that left cleanly while others still
// called, or ranks of a cycle that wait for each other in different calls.
std::optional<Divergence> find_divergence(const Job& job, const WaitGraph& graph);

}  // namespace ddpdiag
