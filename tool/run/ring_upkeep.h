// What `run` does to rings, all only after their processes have ended. A ring's name may have
// passed to a later process with its pid, so it is known by its inode.
#pragma once

#include <string>

#include "inject/shared/ring_format.h"

namespace ddpdiag {

// What the shim does in every other parent.
void note_reaped(const std::string& folder, int pid, int wait_status);

// Gives back the space that the process reserved and never used: a test suite leaves many rings.
// Returns the bytes that it still takes.
std::uint64_t trim_ring(const std::string& path, std::uint64_t inode, const ring::Header& header);

void remove_ring(const std::string& path, std::uint64_t inode);

}  // namespace ddpdiag
