// The threads that libraries keep for themselves, and that make no communication call.
//
// A deadlock is proven only if each other thread of a rank is listed here, so a row is a promise:
// the thread runs none of the user's code, or only what another thread hands to it. An event loop,
// or a thread that runs the user's callbacks, must not be listed.
#pragma once

#include <optional>
#include <string_view>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// Whose service the thread is, as in "tqdm". Nothing for any other thread.
std::optional<std::string_view> service_of(const Thread& thread);

// Also an autograd thread whose system call is unknown, as under gVisor, while no backward() runs.
std::optional<std::string_view> service_of(const Thread& thread, const Process& process);

}  // namespace ddpdiag
