// Has NCCL load the profiler plugin, unless the user has one.
//
// Setting NCCL_PROFILER_PLUGIN beforehand would win over nccl.conf, over a libnccl-profiler.so on
// the library path and over a profiler in the network plugin. So the answer is given when NCCL
// asks, by which time all of those are known.
#include <link.h>

#include <climits>
#include <cstdlib>

#include "inject/hooks/libc.h"
#include "inject/record/recorder.h"
#include "inject/shared/plugin_interface.h"
#include "inject/system/symbols.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

DDPDIAG_FIND_REAL(getenv)

bool user_has_profiler() {
  // Loading it is what NCCL does next.
  if (dlopen("libnccl-profiler.so", RTLD_NOW | RTLD_LOCAL) != nullptr) return true;
  dlerror();
  char symbol[] = "ncclProfiler_v0";
  for (char& version = symbol[sizeof symbol - 2]; ++version <= '9';) {
    if (find_next(symbol, nullptr) != nullptr) return true;
  }
  return false;
}

// Beside the shim, which may have been preloaded through a link.
bool find_plugin(std::span<char, PATH_MAX> path) {
  Dl_info shim{};
  if (dladdr(reinterpret_cast<void*>(&find_plugin), &shim) == 0 ||
      realpath(shim.dli_fname, path.data()) == nullptr)
    return false;
  copy_text(path.subspan(std::string_view{path.data()}.rfind('/') + 1), plugin::library_name);
  return true;
}

[[gnu::cold, gnu::noinline]] char* offer_plugin() {
  const KeptErrno kept;
  static char path[PATH_MAX];
  // NCCL asks under a lock, and again after its last communicator has gone.
  if (path[0] == '\0' && (user_has_profiler() || !find_plugin(path))) return nullptr;
  return start_recorder() != nullptr ? path : nullptr;
}

}  // namespace

extern "C" DDPDIAG_EXPORT char* getenv(const char* name) noexcept {
  // An allocator may ask while it starts, when dlsym cannot be called yet.
  const auto next =
      reinterpret_cast<decltype(&getenv)>(real_getenv.load(std::memory_order_relaxed));
  char* value = next != nullptr ? next(name) : secure_getenv(name);
  // Every release asks for this as it makes a communicator, which nothing else may show.
  if (std::strcmp(name, "NCCL_TOPO_FILE") == 0) note_any_creation();
  return value != nullptr || std::strcmp(name, "NCCL_PROFILER_PLUGIN") != 0 ? value
                                                                            : offer_plugin();
}
