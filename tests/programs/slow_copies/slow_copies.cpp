// Preloaded before the CUDA runtime: a copy to the host takes seconds to queue, as it does while
// another thread holds the driver's lock.
#include <dlfcn.h>
#include <unistd.h>

extern "C" int cudaMemcpyAsync(void* to, const void* from, size_t size, int kind, void* stream) {
  constexpr int device_to_host = 2;
  if (kind == device_to_host) sleep(3);
  const auto next = reinterpret_cast<decltype(&cudaMemcpyAsync)>(dlsym(RTLD_NEXT, __func__));
  return next(to, from, size, kind, stream);
}
