#include "nccl/nvml.h"

#include <cstdint>
#include <map>

#include "core/process.h"

namespace device::nccl {
namespace {

enum NvmlResult { success = 0, not_supported = 3, not_found = 6 };

// A device's handle is its PCI bus.
using Handle = uintptr_t;

NvmlResult succeed() { return success; }
NvmlResult refuse() { return not_supported; }
const char* error_text() { return "not simulated"; }

NvmlResult count_devices(int* count) {
  *count = installed_devices();
  return success;
}

NvmlResult handle_by_index(int index, Handle* handle) {
  *handle = static_cast<Handle>(pci_bus(index));
  return success;
}

NvmlResult handle_by_bus_id(const char* bus_id, Handle* handle) {
  for (int index = 0; index < installed_devices(); ++index) {
    if (is_pci_bus_id_of(index, bus_id)) return handle_by_index(index, handle);
  }
  return not_found;
}

NvmlResult compute_capability(Handle /*device*/, int* major, int* minor) {
  *major = kComputeCapabilityMajor;
  *minor = 0;
  return success;
}

NvmlResult peer_status(Handle /*device*/, Handle /*peer*/, int /*capability*/, int* status) {
  *status = 0;  // supported
  return success;
}

template <unsigned Value>
NvmlResult constant(Handle /*device*/, unsigned* value) {
  *value = Value;
  return success;
}

template <typename Function>
void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

void* nvml_function(std::string_view name) {
  static const std::map<std::string_view, void*> simulated{
      {"nvmlInit", erased(succeed)},
      {"nvmlInit_v2", erased(succeed)},
      {"nvmlShutdown", erased(succeed)},
      {"nvmlErrorString", erased(error_text)},
      {"nvmlDeviceGetCount_v2", erased(count_devices)},
      {"nvmlDeviceGetHandleByIndex", erased(handle_by_index)},
      {"nvmlDeviceGetHandleByPciBusId", erased(handle_by_bus_id)},
      {"nvmlDeviceGetCudaComputeCapability", erased(compute_capability)},
      {"nvmlDeviceGetP2PStatus", erased(peer_status)},
      {"nvmlDeviceGetCurrPcieLinkGeneration", erased(constant<4>)},
      {"nvmlDeviceGetCurrPcieLinkWidth", erased(constant<16>)},
  };
  const auto found = simulated.find(name);
  return found != simulated.end() ? found->second : erased(refuse);
}

}  // namespace device::nccl
