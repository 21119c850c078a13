#include "core/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <vector>

#include "core/graph.h"
#include "core/process.h"

namespace device {
namespace {

struct Allocations {
  std::mutex mutex;
  std::map<uintptr_t, Allocation> by_address;
};

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

bool on_device(const void* address) {
  const auto allocation = find_allocation(address);
  return allocation && allocation->kind == Allocation::Kind::device;
}

}  // namespace

bool remember(const void* address, Allocation::Kind kind, size_t size) {
  auto& all = immortal<Allocations>();
  const std::lock_guard lock{all.mutex};
  return all.by_address.emplace(number(address), Allocation{kind, use_current_device(), size})
      .second;
}

Allocation forget(const void* address, Allocation::Kind kind) {
  auto& all = immortal<Allocations>();
  const std::lock_guard lock{all.mutex};
  const auto found = all.by_address.find(number(address));
  require(found != all.by_address.end() && found->second.kind == kind, cudaErrorInvalidValue);
  return all.by_address.extract(found).mapped();
}

void* allocate(Allocation::Kind kind, size_t size) {
  if (size == 0) return nullptr;
  if (kind == Allocation::Kind::device) {
    require(size <= kMemoryPerDevice - bytes_in_use(current_device()), cudaErrorMemoryAllocation);
  }
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(address != MAP_FAILED, cudaErrorMemoryAllocation);
  remember(address, kind, size);
  return address;
}

void release(Allocation::Kind kind, void* address) {
  use_current_device();  // cudaFree(nullptr) is the usual way to ask for a context
  if (address == nullptr) return;
  const Allocation allocation = forget(address, kind);
  synchronize_device(allocation.device);
  if (kind != Allocation::Kind::registered) munmap(address, allocation.size);
}

void register_host_memory(void* address, size_t size) {
  require(remember(address, Allocation::Kind::registered, size),
          cudaErrorHostMemoryAlreadyRegistered);
}

std::optional<Allocation> find_allocation(const void* address) {
  auto& all = immortal<Allocations>();
  const std::lock_guard lock{all.mutex};
  const auto next = all.by_address.upper_bound(number(address));
  if (next == all.by_address.begin()) return std::nullopt;
  const auto& [start, allocation] = *std::prev(next);
  if (number(address) - start >= allocation.size) return std::nullopt;
  return allocation;
}

size_t bytes_in_use(int device) {
  auto& all = immortal<Allocations>();
  const std::lock_guard lock{all.mutex};
  size_t total = 0;
  for (const auto& [address, held] : all.by_address) {
    if (held.kind == Allocation::Kind::device && held.device == device) total += held.size;
  }
  return total;
}

void copy_async(void* to, const void* from, size_t size, Stream& stream) {
  if (size == 0) return;
  require(to != nullptr && from != nullptr, cudaErrorInvalidValue);
  const bool captured = stream.capture() != nullptr;
  if (!captured && !find_allocation(from) && on_device(to)) {
    // The caller may reuse pageable memory as soon as the call returns.
    const auto* bytes = static_cast<const char*>(from);
    stream.enqueue([to, staged = std::vector<char>(bytes, bytes + size)] {
      std::memcpy(to, staged.data(), staged.size());
    });
    return;
  }
  issue_task(stream, [=] { std::memmove(to, from, size); });
  const bool within_host = !on_device(to) && !on_device(from);
  if (!captured && (within_host || !find_allocation(to))) stream.synchronize();
}

void copy(void* to, const void* from, size_t size, Stream& stream) {
  copy_async(to, from, size, stream);
  if (size != 0 && !(on_device(to) && on_device(from))) stream.synchronize();
}

}  // namespace device
