// What NCCL learns about the devices from NVML, NVIDIA's management library.
#pragma once

#include <string_view>

namespace device::nccl {

// For NCCL's table of NVML functions. With that filled in, it never looks for the library.
// One that is not simulated says so.
void* nvml_function(std::string_view name);

}  // namespace device::nccl
