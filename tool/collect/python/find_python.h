// Finds the interpreter among a process's binaries.
#pragma once

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/symbol_finder.h"

namespace ddpdiag {

// The symbols by which its version and state are found. A binary that cannot be read becomes a gap.
Symbols find_python(Process& process, const std::vector<LoadedBinary>& binaries,
                    SymbolFinder& finder);

}  // namespace ddpdiag
