// The runtime's device management. Each device describes itself as a small sm_80 card.
#include <dlfcn.h>

#include <cstdio>
#include <string>

#include "core/memory.h"
#include "cudart/api.h"

using namespace device;

namespace {

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp card{};
  std::snprintf(card.name, sizeof card.name, "Simulated device");
  card.pciDomainID = kPciDomain;
  card.pciBusID = pci_bus(physical_device(device));
  card.uuid.bytes[0] = static_cast<char>(card.pciBusID);
  card.major = kComputeCapabilityMajor;
  card.totalGlobalMem = kMemoryPerDevice;
  card.multiProcessorCount = 16;
  card.warpSize = 32;
  card.maxThreadsPerBlock = card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024;
  card.maxThreadsDim[2] = 64;
  card.maxGridSize[0] = INT32_MAX;
  card.maxGridSize[1] = card.maxGridSize[2] = UINT16_MAX;
  card.maxThreadsPerMultiProcessor = 2048;
  card.maxBlocksPerMultiProcessor = 32;
  card.regsPerBlock = card.regsPerMultiprocessor = 64 << 10;
  card.sharedMemPerBlock = 48 << 10;
  card.sharedMemPerBlockOptin = card.sharedMemPerMultiprocessor = 160 << 10;
  card.l2CacheSize = 4 << 20;
  card.unifiedAddressing = card.concurrentKernels = card.streamPrioritiesSupported = 1;
  return card;
}

int attribute_of(const cudaDeviceProp& card, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return card.major;
    case cudaDevAttrMultiProcessorCount:
      return card.multiProcessorCount;
    case cudaDevAttrWarpSize:
      return card.warpSize;
    case cudaDevAttrMaxThreadsPerBlock:
      return card.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return card.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxGridDimX:
      return card.maxGridSize[0];
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return static_cast<int>(card.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return static_cast<int>(card.sharedMemPerBlockOptin);
    default:
      return 0;  // the optional features are absent
  }
}

cudaError_t report_version(int* version) {
  if (version == nullptr) return cudaErrorInvalidValue;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

// The driver's CUDA_ERROR_NOT_SUPPORTED has the same number.
cudaError_t unsupported_driver_function() { return cudaErrorNotSupported; }

// cuda.h renames some functions to their second version.
void* driver_function(const std::string& name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return nullptr;
  void* function = dlsym(driver, name.c_str());
  return function != nullptr ? function : dlsym(driver, (name + "_v2").c_str());
}

}  // namespace

cudaError_t cudaRuntimeGetVersion(int* version) { return report_version(version); }
cudaError_t cudaDriverGetVersion(int* version) { return report_version(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call([&] { required(count) = device_count(); });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call([&] { required(device) = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call([&] {
    choose_device(device);
    create_context(device);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call([] { synchronize_device(use_current_device()); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call([&] { required(properties) = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call([&] { required(value) = attribute_of(properties_of(device), attribute); });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return runtime_call([&] {
    require(text != nullptr && size > 0, cudaErrorInvalidValue);
    std::snprintf(text, static_cast<size_t>(size), "%s",
                  pci_bus_id(physical_device(device)).c_str());
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* text) {
  return runtime_call([&] {
    require(text != nullptr, cudaErrorInvalidValue);
    int found = 0;
    while (!is_pci_bus_id_of(physical_device(found), text)) ++found;  // throws past the last one
    required(device) = found;
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) {
  return runtime_call([] {});
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return runtime_call([&] { check_device(peer); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return runtime_call([&] {
    check_device(device);
    check_device(peer);
    required(can_access) = device != peer ? 1 : 0;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call([&] {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
  });
}

// PyTorch asks for dozens of driver functions at once and insists on an address for each.
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* status) {
  return runtime_call([&] {
    void* found = driver_function(symbol);
    required(function) =
        found != nullptr ? found : reinterpret_cast<void*>(unsupported_driver_function);
    if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  });
}
