// Python keeps a script's path as it was typed.
#pragma once

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// A relative path is kept unless it names a file: the process may have changed its folder since.
void make_paths_absolute(int pid, Stack& stack);
void make_paths_absolute(Process& process);

}  // namespace ddpdiag
