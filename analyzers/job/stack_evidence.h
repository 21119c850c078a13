// What stacks show of a rank's communication where the shim did not record it: the store or group
// that it is setting up or destroying, the call that it is in, and which threads are blocked.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// Fills `blocked` and `completed_trace`. Needs only `process`.
void add_stack_evidence(Member& member);

}  // namespace ddpdiag
