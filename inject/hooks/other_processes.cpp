// What a process knows of another's end: the status that it reaps, and the signals that it sends.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "inject/hooks/libc.h"
#include "inject/record/ring_file.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

DDPDIAG_FIND_REAL(waitpid)
DDPDIAG_FIND_REAL(wait4)
DDPDIAG_FIND_REAL(waitid)
DDPDIAG_FIND_REAL(kill)
DDPDIAG_FIND_REAL(killpg)

void note_reaped(pid_t pid, int status) {
  if (pid > 0 && (WIFEXITED(status) || WIFSIGNALED(status))) {
    note_in_ring_of(pid, &ring::Header::reaped, status);
  }
}

// A launcher's workers lead their process groups, so a group's id names a ring too.
void note_signal(pid_t target, int signal) {
  const bool ends_process = signal == SIGTERM || signal == SIGKILL || signal == SIGINT ||
                            signal == SIGHUP || signal == SIGQUIT || signal == SIGABRT;
  if (ends_process && (target > 0 || target < -1)) {
    note_in_ring_of(target < 0 ? -target : target, &ring::Header::signalled, signal);
  }
}

}  // namespace

extern "C" {

DDPDIAG_EXPORT pid_t waitpid(pid_t pid, int* status, int options) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = DDPDIAG_REAL(waitpid)(pid, status, options);
  if (child > 0) note_reaped(child, *status);
  return child;
}

DDPDIAG_EXPORT pid_t wait(int* status) { return waitpid(-1, status, 0); }

DDPDIAG_EXPORT pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = DDPDIAG_REAL(wait4)(pid, status, options, usage);
  if (child > 0) note_reaped(child, *status);
  return child;
}

DDPDIAG_EXPORT int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  const int result = DDPDIAG_REAL(waitid)(type, id, info, options);
  if (result != 0 || info == nullptr) return result;
  if (info->si_code == CLD_EXITED) note_reaped(info->si_pid, W_EXITCODE(info->si_status, 0));
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED) {
    note_reaped(info->si_pid, info->si_status);
  }
  return result;
}

// Noted first: a process may be killing itself.
DDPDIAG_EXPORT int kill(pid_t pid, int signal) noexcept {
  note_signal(pid, signal);
  return DDPDIAG_REAL(kill)(pid, signal);
}

DDPDIAG_EXPORT int killpg(pid_t group, int signal) noexcept {
  note_signal(group, signal);
  return DDPDIAG_REAL(killpg)(group, signal);
}

}  // extern "C"
