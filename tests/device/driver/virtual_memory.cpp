// The driver's virtual memory, which NCCL shares between processes. Physical memory is a memfd.
// Without these functions NCCL connects everything during init, and never in a first collective.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>

#include "core/memory.h"
#include "driver/api.h"

using namespace device;

namespace {

constexpr size_t kGranularity = size_t{2} << 20;

struct PhysicalMemory {
  int descriptor;
  CUmemAllocationProp properties;
  int references = 1;  // handles and mappings
};

struct Mapping {
  size_t size;
  CUmemGenericAllocationHandle handle;
};

struct Mappings {
  std::mutex mutex;
  std::map<CUdeviceptr, Mapping> by_address;

  const std::pair<const CUdeviceptr, Mapping>& around(CUdeviceptr address) const {
    const auto next = by_address.upper_bound(address);
    require(next != by_address.begin(), cudaErrorInvalidValue);
    const auto& found = *std::prev(next);
    require(address - found.first < found.second.size, cudaErrorInvalidValue);
    return found;
  }
};

template <typename Body>
CUresult memory_call(Body body, const char* function = __builtin_FUNCTION()) {
  const auto locked = [&] {
    auto& mappings = immortal<Mappings>();
    const std::lock_guard lock{mappings.mutex};
    body(mappings);
  };
  return driver_call(locked, function);
}

PhysicalMemory& memory_of(CUmemGenericAllocationHandle handle) {
  require(handle != 0, cudaErrorInvalidValue);
  return *reinterpret_cast<PhysicalMemory*>(handle);
}

CUmemGenericAllocationHandle new_handle(int descriptor, const CUmemAllocationProp& properties) {
  require(descriptor >= 0, cudaErrorMemoryAllocation);
  return reinterpret_cast<CUmemGenericAllocationHandle>(new PhysicalMemory{descriptor, properties});
}

void drop_reference(CUmemGenericAllocationHandle handle) {
  PhysicalMemory& memory = memory_of(handle);
  if (--memory.references != 0) return;
  close(memory.descriptor);
  delete &memory;
}

void require_descriptor(CUmemAllocationHandleType type) {
  require((type & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0, cudaErrorNotSupported);
}

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void* reserve(void* address, size_t size, int flags) {
  void* start = mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  require(start != MAP_FAILED, cudaErrorMemoryAllocation);
  return start;
}

Allocation::Kind kind_of(const PhysicalMemory& memory) {
  const bool on_device = memory.properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return on_device ? Allocation::Kind::device : Allocation::Kind::pinned;
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*of*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return driver_call([&] { *granularity = kGranularity; });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  return memory_call([&](Mappings&) {
    require_descriptor(properties->requestedHandleTypes);
    *handle = new_handle(memfd_create("device-memory", MFD_CLOEXEC), *properties);
    if (ftruncate(memory_of(*handle).descriptor, static_cast<off_t>(size)) == 0) return;
    drop_reference(*handle);
    throw Error{cudaErrorMemoryAllocation};
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return memory_call([&](Mappings&) { drop_reference(handle); });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  return driver_call([&] { *properties = memory_of(handle).properties; });
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      unsigned long long /*flags*/) {
  return driver_call([&] {
    require_descriptor(type);
    *static_cast<int*>(shareable) = fcntl(memory_of(handle).descriptor, F_DUPFD_CLOEXEC, 0);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  return driver_call([&] {
    require_descriptor(type);
    const auto descriptor = static_cast<int>(reinterpret_cast<intptr_t>(shareable));
    *handle = new_handle(fcntl(descriptor, F_DUPFD_CLOEXEC, 0),
                         {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                          .requestedHandleTypes = type,
                          .location = {CU_MEM_LOCATION_TYPE_DEVICE, {current_device()}}});
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/,
                             CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  return driver_call([&] { *address = reinterpret_cast<CUdeviceptr>(reserve(nullptr, size, 0)); });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return driver_call([&] { require(munmap(pointer(address), size) == 0, cudaErrorInvalidValue); });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  return memory_call([&](Mappings& mappings) {
    PhysicalMemory& memory = memory_of(handle);
    require(mmap(pointer(address), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                 memory.descriptor, static_cast<off_t>(offset)) != MAP_FAILED,
            cudaErrorInvalidValue);
    ++memory.references;
    mappings.by_address[address] = {size, handle};
    remember(pointer(address), kind_of(memory), size);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return memory_call([&](Mappings& mappings) {
    for (CUdeviceptr next = address; next < address + size;) {
      const auto [start, mapping] = mappings.around(next);
      forget(pointer(start), kind_of(memory_of(mapping.handle)));
      reserve(pointer(start), mapping.size, MAP_FIXED);
      drop_reference(mapping.handle);
      mappings.by_address.erase(start);
      next = start + mapping.size;
    }
  });
}

// Every mapping is open to every device.
CUresult cuMemSetAccess(CUdeviceptr address, size_t /*size*/, const CUmemAccessDesc* /*access*/,
                        size_t /*count*/) {
  return memory_call([&](Mappings& mappings) { mappings.around(address); });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return memory_call([&](Mappings& mappings) {
    *handle = mappings.around(reinterpret_cast<CUdeviceptr>(address)).second.handle;
    ++memory_of(*handle).references;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return memory_call([&](Mappings& mappings) {
    const auto& [start, mapping] = mappings.around(address);
    if (base != nullptr) *base = start;
    if (size != nullptr) *size = mapping.size;
  });
}
