// How CPython and its standard library wait, and which signals can make it run the user's code.
#pragma once

#include <optional>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// A signal whose handler may be the program's own. Python runs it in the main thread, even while
// that joins another.
std::optional<int> program_signal(const Process& process);

// The same for a signal that the process may have set a timer for. Where its handlers cannot be
// seen, it is taken to have one.
std::optional<int> timer_signal(const Process& process);

// It waits as a server does: in an event loop, or on a queue, a socket or its input.
bool awaits_request(const Thread& thread);

bool is_at_debugger(const Thread& thread);

}  // namespace ddpdiag
