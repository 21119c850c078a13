// The clock of every moment in a snapshot, and of the shim's.
#pragma once

#include <ctime>

#include "analyzers/model/trace.h"

namespace ddpdiag {

inline Seconds monotonic_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<Seconds>(now.tv_sec) + static_cast<Seconds>(now.tv_nsec) * 1e-9;
}

}  // namespace ddpdiag
