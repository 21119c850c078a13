// How a process comes and goes: its start, fork, exec and exit.
#include <unistd.h>

#include "inject/hooks/libc.h"
#include "inject/record/lifecycle.h"
#include "inject/record/recorder.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

DDPDIAG_FIND_REAL(fork)
DDPDIAG_FIND_REAL(execv)
DDPDIAG_FIND_REAL(execve)
DDPDIAG_FIND_REAL(execvp)
DDPDIAG_FIND_REAL(_exit)

[[gnu::constructor]] void load_shim() {
  const KeptErrno kept;
  prepare_recording();
}

// exec returns only when it fails.
struct ExecScope {
  ExecScope() { note_exec(true); }
  ExecScope(const ExecScope&) = delete;
  ~ExecScope() { note_exec(false); }
};

}  // namespace

extern "C" {

DDPDIAG_EXPORT pid_t fork() noexcept {
  Recorder* running = recorder();
  const ring::Site site = running != nullptr ? current_site(*running, DDPDIAG_CALLER) : 0;
  const pid_t child = DDPDIAG_REAL(fork)();
  if (child > 0 && running != nullptr) note_fork(*running, child, site);
  return child;
}

DDPDIAG_EXPORT int execv(const char* path, char* const* arguments) noexcept {
  const ExecScope scope;
  return DDPDIAG_REAL(execv)(path, arguments);
}

DDPDIAG_EXPORT int execve(const char* path, char* const* arguments, char* const* env) noexcept {
  const ExecScope scope;
  return DDPDIAG_REAL(execve)(path, arguments, env);
}

DDPDIAG_EXPORT int execvp(const char* file, char* const* arguments) noexcept {
  const ExecScope scope;
  return DDPDIAG_REAL(execvp)(file, arguments);
}

DDPDIAG_EXPORT void _exit(int status) {
  note_exit(status);
  DDPDIAG_REAL(_exit)(status);
  __builtin_unreachable();
}

}  // extern "C"
