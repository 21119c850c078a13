// The runtime's functions that allocate, free and describe memory.
#include "core/memory.h"
#include "cudart/api.h"

using namespace device;
using Kind = Allocation::Kind;

cudaError_t cudaMalloc(void** address, size_t size) {
  return runtime_call([&] { required(address) = allocate(Kind::device, size); });
}

cudaError_t cudaFree(void* address) {
  return runtime_call([&] { release(Kind::device, address); });
}

cudaError_t cudaMallocHost(void** address, size_t size) {
  return runtime_call([&] { required(address) = allocate(Kind::pinned, size); });
}

cudaError_t cudaHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  return runtime_call([&] { required(address) = allocate(Kind::pinned, size); });
}

cudaError_t cudaFreeHost(void* address) {
  return runtime_call([&] { release(Kind::pinned, address); });
}

cudaError_t cudaHostRegister(void* address, size_t size, unsigned /*flags*/) {
  return runtime_call([&] { register_host_memory(address, size); });
}

cudaError_t cudaHostUnregister(void* address) {
  return runtime_call([&] { release(Kind::registered, address); });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return runtime_call([&] {
    require(find_allocation(on_host).has_value(), cudaErrorInvalidValue);
    required(on_device) = on_host;
  });
}

// A pool keeps nothing: its memory is allocated at once, and freed with cudaFree.
struct CUmemPoolHandle_st {};

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  return runtime_call([&] { required(pool) = &immortal<CUmemPoolHandle_st>(); });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return runtime_call([&] { required(pool); });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return runtime_call([&] { required(pool); });
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t size, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  return runtime_call([&] { required(address) = allocate(Kind::device, size); });
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return runtime_call([&] {
    required(available) = kMemoryPerDevice - bytes_in_use(use_current_device());
    required(total) = kMemoryPerDevice;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return runtime_call([&] {
    cudaPointerAttributes& result = required(attributes) = {};
    result.device = cudaInvalidDeviceId;
    const auto allocation = find_allocation(address);
    if (!allocation) return;
    const bool on_host = allocation->kind != Kind::device;
    result.type = on_host ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    result.device = allocation->device;
    result.devicePointer = const_cast<void*>(address);
    result.hostPointer = on_host ? result.devicePointer : nullptr;
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t size, cudaStream_t stream) {
  return runtime_call([&] { copy_async(to, from, size, *Stream::from_handle(stream)); });
}
