// NVIDIA's libnccl.so.2 as it lies in this process's memory.
#pragma once

#include <nccl_build.h>

#include "nccl/patch.h"

namespace device::nccl {

// Where an address of nccl_build.h is in this process. Ends the process if it has loaded another
// build of NCCL.
char* in_library(uintptr_t address);

// Overwrites one of the library's function pointers, and returns its former value.
template <typename Function>
Function* replace_pointer(uintptr_t address, Function* replacement) {
  auto* pointer = reinterpret_cast<Function**>(in_library(address));
  Function* former = *pointer;
  *pointer = replacement;
  return former;
}

}  // namespace device::nccl
