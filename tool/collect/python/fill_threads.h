// Puts what the interpreter knows of each thread with the kernel's thread.
#pragma once

#include "tool/collect/python/interpreter_state.h"
#include "tool/collect/python/thread_ids.h"

namespace ddpdiag {

using PythonThreadStates = std::map<int, PythonThreadState>;  // By tid.

PythonThreadStates fill_threads(Process& process, std::vector<PythonThread> threads,
                                const ThreadIds& ids);

}  // namespace ddpdiag
