// What a thread's stacks show of the c10d call that it is in.
#pragma once

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// The function of torch.distributed that the innermost frames are in.
OpKind operation_on_stack(const Stack& python);

// The wait() of an isend or irecv has no frame of Python, and so shows neither peer nor group.
OpKind awaited_transfer(const Thread& thread);

// The innermost frame is PyTorch's, at a place where it waits for communication.
bool is_in_communication(const Stack& python);

bool awaits_store_key(const Thread& thread);
bool awaits_work(const Thread& thread);

}  // namespace ddpdiag
