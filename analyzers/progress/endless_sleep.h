// A process in which every Python thread sleeps until another of them wakes it.
#pragma once

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// Nothing if some thread can wake by itself or waits in a call, or if no stack was read.
std::optional<LastSleep> endless_sleep_of(const Process& process, Seconds now);

}  // namespace ddpdiag
