// The kernels that programs built by nvcc register when they load.
#pragma once

#include <vector_types.h>

#include "core/stream.h"

namespace device {

// On a GPU a kernel's first use may wait for the whole device. Here it does if CUDA_MODULE_LOADING
// is set to LAZY.
void load_kernel(const void* kernel);

// What this launch does to memory. The arguments are copied, as they are by a real launch.
Task bind_kernel(const void* kernel, dim3 grid, void** arguments);

}  // namespace device
