// The trace of a process that runs without the shim, from the Flight Recorders in its memory.
#pragma once

#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/symbol_finder.h"
#include "tool/collect/python/process_groups.h"
#include "tool/collect/python/thread_ids.h"

namespace ddpdiag {

// The instances that have been made: Gloo's, ProcessGroupNCCL's, and from 2.15 one per backend.
std::vector<Address> find_recorders(Target& target, SymbolFinder& finder,
                                    const TargetMemory& memory);

// Fills `trace` and `idle`, after the stacks. Without a recorder to read, the trace has no source
// and only lists the groups. A forked child gets nothing of its parent's, only `inherited_use`.
void read_live_trace(Process& process, Target& target, const std::vector<Address>& recorders,
                     const PythonHeap& heap, const ThreadIds& ids, ProcessGroups groups);

}  // namespace ddpdiag
