// Which CUDA and NCCL functions wait for the GPU, and which only may.
#pragma once

#include <string_view>

#include "analyzers/model/stack.h"

namespace ddpdiag {

// A native frame of the CUDA runtime, the driver or NCCL.
bool is_gpu_frame(const Frame& frame);

// It returns only when the work before it has finished. A launch, an allocation or an asynchronous
// copy can take seconds for other reasons, and then return with that work unfinished.
bool must_wait_for_gpu(std::string_view function);

}  // namespace ddpdiag
