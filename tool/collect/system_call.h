// The system call that a thread sleeps in, and what it waits on. The thread is not stopped.
#pragma once

#include <optional>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target.h"
#include "tool/collect/proc/open_files.h"

namespace ddpdiag {

// Nothing if the thread runs. Without ptrace access, only what the kernel's wait channel tells.
std::optional<SystemCall> read_system_call(const Process& process, Target& target, int tid,
                                           OpenFiles& files);

// From a thread's registers and memory alone. A descriptor says nothing then, unless it is stdin.
std::optional<SystemCall> system_call_at(const Process& process, Target& target,
                                         const SleepPoint& point);

}  // namespace ddpdiag
