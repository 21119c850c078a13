#include "inject/python/interpreter.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "inject/system/clock.h"
#include "inject/system/symbols.h"

namespace ddpdiag::inject::python {
namespace {

enum class Search : std::uint8_t { not_found, publishing, unknown_layout, found };

constinit std::atomic<Search> search{Search::not_found};
constinit Interpreter interpreter{};
constinit std::atomic<std::uint64_t> searched_at{0};
constinit std::atomic<std::uint64_t> searched_libraries{0};

std::uint64_t libraries_ever_loaded() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        *static_cast<std::uint64_t*>(data) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

// The executable comes before the shim in the loader's order, where find_next does not look.
cpython::Address find_symbol(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  return reinterpret_cast<cpython::Address>(found != nullptr ? found : find_next(name, nullptr));
}

std::size_t index_of(const cpython::Layout& layout) {
  const auto* found = std::ranges::find_if(cpython::layouts, [&](const cpython::Layout& one) {
    return one.minor == layout.minor && one.free_threaded == layout.free_threaded;
  });
  return found - cpython::layouts;
}

void look_for_python() {
  const cpython::Address thread_state = find_symbol("PyGILState_GetThisThreadState");
  if (thread_state == 0) return;
  const std::optional<cpython::Runtime> runtime = cpython::recognise(OwnMemory{}, find_symbol);
  Search expected = Search::not_found;
  if (!search.compare_exchange_strong(expected, Search::publishing)) return;
  if (runtime)
    interpreter = {*runtime, reinterpret_cast<void* (*)()>(thread_state),
                   index_of(runtime->layout)};
  search.store(runtime ? Search::found : Search::unknown_layout);
}

// Python may be loaded later. The loader is asked once per tick of the coarse clock, and symbols
// are looked up only if it has loaded something. A search is noted when it is over, so that
// threads that arrive together all get their frames.
[[gnu::cold, gnu::noinline]] void search_again(std::uint64_t tick) {
  const int saved_errno = errno;
  const std::uint64_t libraries = libraries_ever_loaded();
  if (libraries != searched_libraries.load()) look_for_python();
  searched_libraries.store(libraries);
  searched_at.store(tick);
  errno = saved_errno;
}

}  // namespace

const Interpreter* find_interpreter() noexcept {
  if (search.load(std::memory_order_acquire) == Search::not_found) {
    if (const std::uint64_t tick = rough_now(); tick != searched_at.load()) search_again(tick);
  }
  return search.load(std::memory_order_acquire) == Search::found ? &interpreter : nullptr;
}

Support support() noexcept {
  if (find_interpreter() != nullptr) return Support::supported;
  return search.load() == Search::unknown_layout ? Support::unknown_layout : Support::no_python;
}

}  // namespace ddpdiag::inject::python
