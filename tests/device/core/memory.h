// Device memory is host memory. What kind an address is still decides whether a copy blocks.
#pragma once

#include <cstddef>
#include <optional>

#include "core/stream.h"

namespace device {

constexpr size_t kMemoryPerDevice = size_t{16} << 30;

struct Allocation {
  enum class Kind { device, pinned, registered };
  Kind kind;
  int device;
  size_t size;
};

// Zero-filled memory on the current device, or pinned for it.
void* allocate(Allocation::Kind kind, size_t size);
// Waits for all work on the memory's device first, as cudaFree and cudaFreeHost do.
void release(Allocation::Kind kind, void* address);
void register_host_memory(void* address, size_t size);

// For memory that the caller maps and unmaps itself. False if the address is known already.
bool remember(const void* address, Allocation::Kind kind, size_t size);
Allocation forget(const void* address, Allocation::Kind kind);

// The allocation that holds the address; none for pageable host memory.
std::optional<Allocation> find_allocation(const void* address);
size_t bytes_in_use(int device);

// These block the caller when CUDA's "API synchronization behavior" says that they do.
void copy_async(void* to, const void* from, size_t size, Stream& stream);
void copy(void* to, const void* from, size_t size, Stream& stream);

}  // namespace device
