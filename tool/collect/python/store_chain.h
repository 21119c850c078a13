// Where a group of another process met, read from the C++ objects of its store.
#pragma once

#include "analyzers/model/trace.h"
#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {

// `store` is a c10d::Store. Nothing unless its prefixes lead to a TCPStore or a FileStore.
std::optional<Venue> read_venue(const TargetMemory& memory, Address store);

}  // namespace ddpdiag
