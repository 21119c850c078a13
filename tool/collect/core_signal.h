// Whose doing the signal of a core was. A hung rank is aborted by its user or by NCCL's watchdog,
// and its core shows the hang. A rank that crashed is the fault itself.
#pragma once

#include <string>

#include "tool/collect/memory/core_target.h"

namespace ddpdiag {

// A handler such as faulthandler's raises its signal again. This puts the thread back where the
// first one found it, and returns that one.
CoreSignal undo_handler(CoreTarget& core);

// Once its native stacks are read. `was_moving` if it had made a call a moment before.
bool has_crashed(const Process& process, bool was_moving);

// For a process that has not crashed: "The core was written on SIGABRT, from outside the process."
std::string signal_note(const Process& process);

}  // namespace ddpdiag
