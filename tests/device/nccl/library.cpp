#include "nccl/library.h"

#include <cstring>

namespace device::nccl {
namespace {

char* find_library() {
  const Dl_info found = loaded_library();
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

}  // namespace device::nccl
