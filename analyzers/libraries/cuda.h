// Which CUDA and NCCL functions wait for the GPU, and which only may.
#pragma once

#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// A native frame of the CUDA runtime, the driver or NCCL.
bool is_gpu_frame(const Frame& frame);
bool is_in_cuda(const Thread& thread);

// The shim's name for cudaMemcpy in that direction, and for cudaMemcpyAsync to pageable memory.
inline constexpr std::string_view copy_to_host = "a copy to the host";

// It returns only when the work before it has finished. A launch, an allocation or a copy to the
// device can take seconds for other reasons, and then return with that work unfinished.
bool must_wait_for_gpu(std::string_view function);

// It launches a kernel. At a kernel's first use that may wait for the whole device, to load it.
bool is_launch(std::string_view function);
bool loads_kernels_lazily(const Process& process);

// A kernel's fault or the hardware's, after which every call in the context fails.
bool is_sticky_cuda_error(int code);

}  // namespace ddpdiag
