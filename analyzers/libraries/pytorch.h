// What a thread's name and frames mean in PyTorch.
#pragma once

#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// After this a call fails, unless its group or the call itself was given another timeout.
Seconds default_timeout(std::string_view backend);

// One of the threads that run backward() for a GPU.
bool is_autograd(const Thread& thread);

// It has handed backward() to the autograd engine, and runs no Python hook of it.
bool is_in_backward(const Thread& thread);

// wait() on an NCCL call blocks the thread, where it otherwise only orders streams.
bool waits_block_on_nccl(const Process& process);

// It is inside a model, an optimiser, a loader, the compiler or a communication call.
bool is_at_pytorch_work(const Stack& python);

}  // namespace ddpdiag
