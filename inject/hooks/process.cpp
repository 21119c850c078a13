// How processes come and go: fork, exec, exit, a parent's wait, signals, and the last of stderr.
//
// These run in every program that inherits the shim, shells included, and some in signal handlers.
// The real functions are found when the shim is loaded, since dlsym is not safe there.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "inject/hooks/hook.h"
#include "inject/record/lifecycle.h"
#include "inject/record/recorder.h"
#include "inject/record/ring_file.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

namespace {

// clang-format off
#define LIBC_FUNCTIONS(X) \
  X(fork) X(execv) X(execve) X(execvp) X(_exit) X(waitpid) X(wait4) X(waitid) X(kill) X(killpg) \
  X(write) X(fwrite) X(fputs)
// clang-format on

#define DECLARE(name) std::atomic<void*> next_##name;
LIBC_FUNCTIONS(DECLARE)

// Another library's constructor may call a hook before ours has run.
void* found_or_next(std::atomic<void*>& found, const char* name) {
  if (found.load(std::memory_order_relaxed) == nullptr) found = dlsym(RTLD_NEXT, name);
  return found.load(std::memory_order_relaxed);
}

#define NEXT(name) reinterpret_cast<decltype(&::name)>(found_or_next(next_##name, #name))

[[gnu::constructor]] void load_shim() {
  const KeptErrno kept;
#define RESOLVE(name) found_or_next(next_##name, #name);
  LIBC_FUNCTIONS(RESOLVE)
  prepare_recording();
}

// exec returns only when it fails.
struct ExecScope {
  ExecScope() { note_exec(true); }
  ExecScope(const ExecScope&) = delete;
  ~ExecScope() { note_exec(false); }
};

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

// multiprocessing.spawn sends a rank's traceback to its parent in a file, and prints nothing.
bool is_traceback(std::string_view text) {
  constexpr std::size_t pickle_header = 32;
  constexpr std::string_view opening = "Traceback (most recent call last):";
  return text.substr(0, pickle_header + opening.size()).find(opening) != std::string_view::npos;
}

}  // namespace

extern "C" {

DDPDIAG_EXPORT pid_t fork() noexcept {
  Recorder* running = recorder();
  const ring::Site site = running != nullptr ? current_site(*running, DDPDIAG_CALLER) : 0;
  const pid_t child = NEXT(fork)();
  if (child > 0 && running != nullptr) note_fork(*running, child, site);
  return child;
}

DDPDIAG_EXPORT int execv(const char* path, char* const* arguments) noexcept {
  const ExecScope scope;
  return NEXT(execv)(path, arguments);
}

DDPDIAG_EXPORT int execve(const char* path, char* const* arguments, char* const* env) noexcept {
  const ExecScope scope;
  return NEXT(execve)(path, arguments, env);
}

DDPDIAG_EXPORT int execvp(const char* file, char* const* arguments) noexcept {
  const ExecScope scope;
  return NEXT(execvp)(file, arguments);
}

DDPDIAG_EXPORT void _exit(int status) {
  note_exit(status);
  NEXT(_exit)(status);
  __builtin_unreachable();
}

DDPDIAG_EXPORT pid_t waitpid(pid_t pid, int* status, int options) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = NEXT(waitpid)(pid, status, options);
  if (child > 0) note_reaped(child, *status);
  return child;
}

DDPDIAG_EXPORT pid_t wait(int* status) { return waitpid(-1, status, 0); }

DDPDIAG_EXPORT pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  const pid_t child = NEXT(wait4)(pid, status, options, usage);
  if (child > 0) note_reaped(child, *status);
  return child;
}

DDPDIAG_EXPORT int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  const int result = NEXT(waitid)(type, id, info, options);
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
  return NEXT(kill)(pid, signal);
}

DDPDIAG_EXPORT int killpg(pid_t group, int signal) noexcept {
  note_signal(group, signal);
  return NEXT(killpg)(group, signal);
}

// Only what the kernel accepted is read: the pointer may be bad.
DDPDIAG_EXPORT ssize_t write(int fd, const void* data, size_t size) {
  const ssize_t written = NEXT(write)(fd, data, size);
  if (written <= 0 || recorder() == nullptr) return written;
  const std::string_view text{static_cast<const char*>(data), static_cast<std::size_t>(written)};
  if (fd == STDERR_FILENO || is_traceback(text)) note_stderr(text);
  return written;
}

// stdio reaches the kernel without `write`. C++'s last words before abort() come this way.
DDPDIAG_EXPORT size_t fwrite(const void* data, size_t size, size_t count, FILE* stream) {
  if (stream == stderr) note_stderr({static_cast<const char*>(data), size * count});
  return NEXT(fwrite)(data, size, count, stream);
}

DDPDIAG_EXPORT int fputs(const char* text, FILE* stream) {
  if (stream == stderr) note_stderr(text);
  return NEXT(fputs)(text, stream);
}

}  // extern "C"
