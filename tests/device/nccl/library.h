// NVIDIA's libnccl.so.2 as it lies in this process's memory.
#pragma once

#include <nccl_build.h>

#include <string>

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

// Overwrites the start of one of the library's functions with a jump.
void redirect_function(uintptr_t address, const void* target);

// For what the simulation cannot do and cannot report to a caller.
[[noreturn]] void give_up(const std::string& reason);

}  // namespace device::nccl
