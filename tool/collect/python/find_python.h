// Finds the interpreter among a process's binaries.
#pragma once

#include "analyzers/model/snapshot.h"
#include "inject/shared/cpython_runtime.h"
#include "tool/collect/memory/symbol_finder.h"

namespace ddpdiag {

// The symbols by which its version and state are found. A binary that cannot be read becomes a gap.
Symbols find_python(Process& process, Target& target, SymbolFinder& finder);

// Nothing for another program, or a build of Python whose layout is not known.
std::optional<cpython::Runtime> recognise_python(const TargetMemory& memory,
                                                 const Symbols& symbols);

}  // namespace ddpdiag
