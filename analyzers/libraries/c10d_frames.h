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

// It is in the constructor of a TCPStore.
bool connects_to_store(const Thread& thread);

// init_process_group and new_group name groups by a count or a hash. Any other name comes from a
// program that opened the group by itself, and PyTorch lists its members as 0, 1, 2...
bool is_named_by_pytorch(std::string_view group_name);

}  // namespace ddpdiag
