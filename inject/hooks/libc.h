// How hooks on the C library find the real functions.
//
// They run in every program that inherits the shim, shells included, and some in signal handlers.
// So the real functions are found when the shim is loaded, since dlsym is not safe there.
#pragma once

#include <dlfcn.h>

#include "inject/hooks/hook.h"
#include "inject/record/primitives.h"

namespace ddpdiag::inject {

// Another library's constructor may call a hook before ours has run.
inline void* found_or_next(std::atomic<void*>& found, const char* name) {
  if (found.load(std::memory_order_relaxed) == nullptr) found = dlsym(RTLD_NEXT, name);
  return found.load(std::memory_order_relaxed);
}

}  // namespace ddpdiag::inject

#define DDPDIAG_REAL(name) \
  reinterpret_cast<decltype(&::name)>(ddpdiag::inject::found_or_next(real_##name, #name))

#define DDPDIAG_FIND_REAL(name)                         \
  std::atomic<void*> real_##name;                       \
  [[gnu::constructor]] void find_##name() {             \
    const ddpdiag::inject::KeptErrno kept;              \
    ddpdiag::inject::found_or_next(real_##name, #name); \
  }
