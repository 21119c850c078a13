// Finds the real function behind a hook. RTLD_NEXT alone misses libraries that Python loaded with
// RTLD_LOCAL, so the caller's own dependencies and then every loaded library are searched too.
#pragma once

namespace ddpdiag::inject {

// The definition of `name` that code at `caller` would have reached without the shim, or null.
// Slow, and may allocate: cache the result. Its library is kept loaded from then on.
void* find_next(const char* name, const void* caller) noexcept;

}  // namespace ddpdiag::inject
