// What NCCL learns about the devices from NVML, NVIDIA's management library.
#pragma once

namespace device::nccl {

// Fills NCCL's table of NVML functions, so that it never looks for the library.
void install_nvml();

}  // namespace device::nccl
