// The two things that `run` writes to rings, both only after their processes have ended.
#pragma once

#include <string>

#include "inject/shared/ring_format.h"

namespace ddpdiag {

// What the shim does in every other parent.
void note_reaped(const std::string& folder, int pid, int wait_status);

// Gives back the space that the process reserved and never used: a test suite leaves many rings.
void trim_ring(const std::string& path, const ring::Header& header);

}  // namespace ddpdiag
