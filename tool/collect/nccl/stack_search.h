// Finds the communicators that NCCL lists nowhere, such as those that are still being made, from
// pointers on the stacks of the threads that use them.
#pragma once

#include <set>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/symbol_finder.h"

namespace ddpdiag {

// Any communicator that a stack points to, which may be one that was made long ago.
std::set<Address> communicators_on_stacks(const Process& process, Target& target,
                                          const Mapping& library);

}  // namespace ddpdiag
