// How the process comes and goes: forks, what a child inherited, errors, stderr and the exit.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

struct Recorder;

// These are kept without a ring, since CUDA may start before any communication.
void note_live(ring::Live library) noexcept;
void note_device_chosen(int device) noexcept;
int process_device() noexcept;  // -1 before the first choice.
bool was_live_in_parent(ring::Live library) noexcept;

void note_fork(Recorder& recorder, pid_t child, ring::Site site) noexcept;
void note_forked() noexcept;  // In the child.

// Makes the child's ring, if this is its first call.
void note_inherited_use(std::string_view function, std::string_view library,
                        const void* caller) noexcept;

struct DeviceError {
  std::string_view function;
  int code = 0;
  std::string_view message;
  bool is_lasting = false;  // It ruins its context or communicator, so later errors only repeat it.
};

// Keeps the first lasting error, and until there is one the latest.
void note_device_error(Recorder& recorder, const DeviceError& error, const void* caller) noexcept;

// These may run in a signal handler, or in a vfork child that shares the parent's memory.
void note_stderr(std::string_view text) noexcept;
void note_exit(int status) noexcept;
void note_exec(bool replaced) noexcept;

bool has_alarm_handler() noexcept;
// The action for SIGALRM was changed.
void note_alarm_handler() noexcept;

}  // namespace ddpdiag::inject
