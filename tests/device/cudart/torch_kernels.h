// Host versions of the few PyTorch kernels whose results steer torch.distributed itself. Without
// them the object collectives compute wrong sizes and hang a healthy job.
#pragma once

#include <vector_types.h>

#include <functional>

#include "core/stream.h"

namespace device {

// Reads a launch's arguments and returns the work to do.
using KernelModel = std::function<Task(dim3 grid, void** arguments)>;

// Empty for a kernel that is not simulated.
KernelModel model_of_torch_kernel(const char* mangled_name);

}  // namespace device
