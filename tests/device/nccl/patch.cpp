#include "nccl/patch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace device::nccl {

Dl_info loaded_library() {
  void* library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  Dl_info found{};
  if (library == nullptr || dladdr(dlsym(library, "ncclGetVersion"), &found) == 0) {
    give_up("libnccl.so.2 is not loaded");
  }
  return found;
}

void* runtime_function(const char* name) {
  static void* const runtime = dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD);
  if (runtime == nullptr) give_up("the simulated libcudart.so.13 is not loaded");
  return dlsym(runtime, name);
}

void redirect_function(char* function, const void* target) {
  // movabs r11, target; jmp r11. No argument is passed in r11.
  std::array<unsigned char, kJumpSize> jump{0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};
  std::memcpy(&jump[2], &target, sizeof target);

  const uintptr_t into_page =
      reinterpret_cast<uintptr_t>(function) % static_cast<uintptr_t>(getpagesize());
  const auto protect = [&](int access) {
    if (mprotect(function - into_page, into_page + jump.size(), access) != 0) {
      give_up(std::string{"cannot change NCCL's code in memory: "} + std::strerror(errno));
    }
  };
  protect(PROT_READ | PROT_WRITE);
  std::memcpy(function, jump.data(), jump.size());
  protect(PROT_READ | PROT_EXEC);
}

void give_up(const std::string& reason) {
  dprintf(STDERR_FILENO, "simulated device: %s\n", reason.c_str());
  _exit(1);
}

}  // namespace device::nccl
