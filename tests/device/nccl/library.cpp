#include "nccl/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

namespace device::nccl {
namespace {

char* find_library() {
  void* library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  Dl_info found{};
  if (library == nullptr || dladdr(dlsym(library, "ncclGetVersion"), &found) == 0) {
    give_up("libnccl.so.2 is not loaded");
  }
  auto* base = static_cast<char*>(found.dli_fbase);
  if (std::memcmp(base + kBuildIdAddress, kBuildId, sizeof kBuildId) != 0) {
    give_up(std::string{found.dli_fname} + " is an unknown build of NCCL: the tests need " +
            kBuildName);
  }
  return base;
}

}  // namespace

char* in_library(uintptr_t address) {
  static char* const base = find_library();
  return base + address;
}

void redirect_function(uintptr_t address, const void* target) {
  // movabs r11, target; jmp r11. No argument is passed in r11.
  std::array<unsigned char, 13> jump{0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};
  std::memcpy(&jump[2], &target, sizeof target);

  const uintptr_t into_page = address % static_cast<uintptr_t>(getpagesize());
  const auto protect = [&](int access) {
    if (mprotect(in_library(address - into_page), into_page + jump.size(), access) != 0) {
      give_up(std::string{"cannot change NCCL's code in memory: "} + std::strerror(errno));
    }
  };
  protect(PROT_READ | PROT_WRITE);
  std::memcpy(in_library(address), jump.data(), jump.size());
  protect(PROT_READ | PROT_EXEC);
}

void give_up(const std::string& reason) {
  dprintf(STDERR_FILENO, "simulated device: %s\n", reason.c_str());
  _exit(1);
}

}  // namespace device::nccl
