// What stacks show of a rank's communication where the shim did not record it: the store or group
// that it is setting up, the call that it is in, and which threads are blocked.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// Fills `blocked` and `completed_trace`. Needs only `process`.
void add_stack_evidence(Member& member);

// The torch.distributed function that the thread's innermost frames are in, or `unknown`.
OpKind operation_on_stack(const Stack& python);

// The thread uses no CPU to speak of.
bool is_asleep(const Thread& thread);

}  // namespace ddpdiag
