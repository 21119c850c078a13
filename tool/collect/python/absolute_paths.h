// Python keeps a script's path as it was typed.
#pragma once

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target.h"

namespace ddpdiag {

// A relative path is kept unless it names a file: the process may have changed its folder since.
void make_paths_absolute(Target& target, Stack& stack);
void make_paths_absolute(Target& target, Process& process);

}  // namespace ddpdiag
