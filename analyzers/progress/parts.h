// Cuts the wait graph of a job that hangs into parts that would each hang without the others.
#pragma once

#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// A part is the ranks at which waits end, with all that wait for them through any chain. So a rank
// that waits for several ends is in several parts. Ends at which the job may still be moving are
// left out. Empty if the job is best explained whole.
std::vector<WaitGraph> independent_parts(const Job& job, const WaitGraph& graph);

}  // namespace ddpdiag
