// Changes to NVIDIA's libnccl.so.2 in this process's memory, whichever build it is.
#pragma once

#include <dlfcn.h>

#include <string>

namespace device::nccl {

// Its file and its base address.
Dl_info loaded_library();

// By the library's handle, so that no hook in LD_PRELOAD sees NCCL's own calls, as on a GPU.
void* runtime_function(const char* name);

// Overwrites the start of one of the library's functions with a jump.
inline constexpr std::size_t kJumpSize = 13;
void redirect_function(char* function, const void* target);

// For what the simulation cannot do and cannot report to a caller.
[[noreturn]] void give_up(const std::string& reason);

}  // namespace device::nccl
