// Runs NCCL's kernels on the CPU. They all take the same arguments: for each channel, a list of
// batches of work.
#pragma once

#include <cuda.h>

namespace device::nccl {

// What NCCL gets for cuLaunchKernelEx.
CUresult launch_kernel(const CUlaunchConfig* config, CUfunction kernel, void** parameters,
                       void** extra);

}  // namespace device::nccl
