// Puts the simulated device under NVIDIA's NCCL. This library depends on libnccl.so.2, so its
// constructor runs after NCCL's own and before any call. The file on disk is never changed.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string_view>

#include "nccl/launch.h"
#include "nccl/library.h"
#include "nccl/link_faults.h"
#include "nccl/nvml.h"

namespace device::nccl {
namespace {

cudaError_t find_driver_function(const char* name, void** function, unsigned version,
                                 unsigned long long flags,
                                 cudaDriverEntryPointQueryResult* status) {
  static auto* const find = reinterpret_cast<decltype(&find_driver_function)>(
      runtime_function("cudaGetDriverEntryPointByVersion"));
  const cudaError_t result = find(name, function, version, flags, status);
  if (std::string_view{name} == "cuLaunchKernelEx") {
    *function = reinterpret_cast<void*>(launch_kernel);
  }
  return result;
}

// NCCL carries its own copy of the CUDA runtime, which no preloaded library can replace.
void redirect_runtime() {
  for (const auto& [name, address] : kRuntimeFunctions) {
    if (std::string_view{name} == "cudaGetDriverEntryPointByVersion") {
      redirect_function(in_library(address), reinterpret_cast<void*>(find_driver_function));
    } else if (const void* simulated = runtime_function(name)) {
      redirect_function(in_library(address), simulated);
    }
  }
  dlerror();  // a few functions of NCCL's copy are in no shared runtime
}

[[gnu::constructor]] void connect_to_simulated_device() {
  redirect_runtime();
  for (const auto& [name, address] : kNvmlPointers) replace_pointer(address, nvml_function(name));
  install_link_faults();
}

}  // namespace
}  // namespace device::nccl
