// A copy of a thread's registers and stack, which is unwound after the thread has gone on.
// This is the only code in ddpdiag that stops a thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

struct ThreadImage {
  std::map<int, std::uint64_t> registers;  // The known ones, by libunwind's numbers.
  std::uint64_t stack_address = 0;
  std::vector<char> stack;
};

// Called while the thread is where its image shows it. What it reads is of the same moment.
using Meanwhile = std::function<void()>;

// For a thread that is not running: /proc shows two of its registers, which often suffice.
std::optional<ThreadImage> image_without_stopping(
    int pid, int tid, const Meanwhile& meanwhile = [] {});

// A running thread may enter a system call just as it is stopped, and the call must then be
// repeated. On aarch64 it cannot be: its result has overwritten its first argument.
#if defined(__x86_64__)
inline constexpr bool can_stop_running_threads = true;
#else
inline constexpr bool can_stop_running_threads = false;
#endif

// Whether a stop would go unnoticed. The kernel cuts some system calls short for one (epoll_wait,
// a half-done write), and a thread in disk sleep would not stop at all.
bool can_stop_unnoticed(int pid, const Thread& thread);

// Stops the one thread through ptrace, for as long as the copy takes. Nothing, with errno set, if
// that is denied or the thread does not stop soon.
std::optional<ThreadImage> image_by_stopping(
    int pid, int tid, const Meanwhile& meanwhile = [] {});

}  // namespace ddpdiag
