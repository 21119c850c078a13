#include "inject/hooks/hook.h"

#include <dlfcn.h>
#include <link.h>

#include <iterator>

#include "inject/system/symbols.h"

namespace ddpdiag::inject {
namespace {

struct Segment {
  std::uintptr_t start;
  std::uintptr_t size;
};

// Generated code is in no library. Its page stands for one.
Segment segment_around(const void* code) {
  constexpr std::uintptr_t page = 4096;
  struct Search {
    std::uintptr_t address;
    Segment found;
  };
  const auto address = reinterpret_cast<std::uintptr_t>(code);
  Search search{address, {address & ~(page - 1), page}};
  const auto visit = [](dl_phdr_info* library, size_t, void* data) {
    auto& wanted = *static_cast<Search*>(data);
    for (int index = 0; index < library->dlpi_phnum; ++index) {
      const auto& header = library->dlpi_phdr[index];
      const Segment segment{library->dlpi_addr + header.p_vaddr, header.p_memsz};
      if (header.p_type != PT_LOAD || wanted.address - segment.start >= segment.size) continue;
      wanted.found = segment;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

}  // namespace

[[gnu::cold, gnu::noinline]] void* NextFunction::resolve(const char* name,
                                                         const void* caller) noexcept {
  void* function = find_next(name, caller);
  function_.store(function, std::memory_order_release);
  return function;
}

void* NextFunction::resolve(const void* hook, const void* caller) noexcept {
  Dl_info info{};
  return dladdr(hook, &info) != 0 ? resolve(info.dli_sname, caller) : nullptr;
}

[[gnu::cold, gnu::noinline]] void* NextPerCaller::resolve(const char* name,
                                                          const void* caller) noexcept {
  // One pool keeps further callers in a page or two. Past it, each call pays for a look-up.
  static constinit Binding pool[4096];
  static constinit std::atomic<std::size_t> used{};

  void* function = find_next(name, caller);
  if (function == nullptr || used >= std::size(pool)) return function;
  const Segment segment = segment_around(caller);
  if (std::uintptr_t unused = 0; first_.start.compare_exchange_strong(unused, segment.start)) {
    first_.function = function;
    first_.size = segment.size;
  } else if (const std::size_t index = used++; index < std::size(pool)) {
    Binding& made = pool[index];
    made.function = function;
    made.start = segment.start;
    made.size = segment.size;
    const Binding* rest = first_.next;
    do {
      made.next = rest;
    } while (!first_.next.compare_exchange_weak(rest, &made));
  }
  return function;
}

}  // namespace ddpdiag::inject
