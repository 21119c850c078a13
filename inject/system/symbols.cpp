#include "inject/system/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

namespace ddpdiag::inject {
namespace {

bool is_in_shim(const void* address) {
  Dl_info ours{};
  Dl_info theirs{};
  return dladdr(reinterpret_cast<void*>(&is_in_shim), &ours) != 0 &&
         dladdr(address, &theirs) != 0 && ours.dli_fbase == theirs.dli_fbase;
}

// Searches a loaded library and its dependencies.
void* find_in(const char* library, const char* name) {
  void* handle = library[0] == '\0' ? nullptr : dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = dlsym(handle, name);
  dlclose(handle);
  return found != nullptr && !is_in_shim(found) ? found : nullptr;
}

struct LibraryByIndex {
  int index;
  char path[PATH_MAX];
};

// dlopen inside dl_iterate_phdr takes the loader's locks in the wrong order, so paths are copied
// out one at a time.
void* find_anywhere(const char* name) {
  const auto copy_path = [](dl_phdr_info* info, size_t, void* data) {
    auto* wanted = static_cast<LibraryByIndex*>(data);
    if (wanted->index-- > 0) return 0;
    std::strncpy(wanted->path, info->dlpi_name, sizeof wanted->path - 1);
    return 1;
  };
  for (int index = 0;; ++index) {
    LibraryByIndex library{index, {}};
    if (dl_iterate_phdr(copy_path, &library) == 0) return nullptr;
    if (void* found = find_in(library.path, name)) return found;
  }
}

void keep_loaded(const void* address) {
  Dl_info info{};
  if (dladdr(address, &info) != 0) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

// NVIDIA versions the runtime's symbols by its major release. 0 for any other library.
int cuda_runtime_major(const void* address, const char* name) {
  Dl_info info{};
  void* handle =
      dladdr(address, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return 0;
  int found = 0;
  for (int major = 11; major < 20 && found == 0; ++major) {
    char version[32];
    std::snprintf(version, sizeof version, "libcudart.so.%d%s", major, major == 11 ? ".0" : "");
    if (dlvsym(handle, name, version) == address) found = major;
  }
  dlclose(handle);
  return found;
}

void* choose(const char* name, const void* caller) {
  void* next = dlsym(RTLD_NEXT, name);
  Dl_info info{};
  void* own = dladdr(caller, &info) != 0 ? find_in(info.dli_fname, name) : nullptr;
  if (next == nullptr) return own != nullptr ? own : find_anywhere(name);
  if (own == nullptr || own == next) return next;
  // The global definition wins, as it does for the loader, unless its version is another.
  const int next_major = cuda_runtime_major(next, name);
  const int own_major = cuda_runtime_major(own, name);
  return next_major != 0 && own_major != 0 && next_major != own_major ? own : next;
}

}  // namespace

void* find_next(const char* name, const void* caller) noexcept {
  const int saved_errno = errno;
  void* found = choose(name, caller);
  if (found != nullptr) keep_loaded(found);
  dlerror();  // The failed look-ups were ours, not the program's.
  errno = saved_errno;
  return found;
}

}  // namespace ddpdiag::inject
