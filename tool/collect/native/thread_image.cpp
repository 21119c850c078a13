// Why a stop cannot harm the job:
// - PTRACE_SEIZE and PTRACE_INTERRUPT send no signal. If ddpdiag dies, the kernel resumes the
//   thread, and one that was stopped by a signal stays so.
// - Nothing here calls wait. That would take a pending signal from the thread, or a child's exit
//   status from `run`.
// - The tracer is a thread that ends right away. Its end releases a thread that never stopped,
//   which PTRACE_DETACH cannot do.
#include "tool/collect/native/thread_image.h"

#include <elf.h>
#include <libunwind.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/sleep_point.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_stack_bytes = 256 << 10;  // Deeper frames are read from live memory.
constexpr std::uint64_t red_zone = 128;
constexpr Seconds stop_patience = 0.25;

bool is_among(long number, std::initializer_list<long> numbers) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

#if defined(__x86_64__)

std::map<int, std::uint64_t> numbered(const user_regs_struct& r) {
  const std::array values{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                          r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
  std::map<int, std::uint64_t> registers;
  for (const std::uint64_t value : values) registers.emplace(registers.size(), value);
  return registers;
}

// A running thread may enter one of these calls just as we stop it, and would see EINTR with no
// signal. ERESTARTNOHAND makes the kernel repeat the call, unless a handler does run.
void undo_interruption(int tid, user_regs_struct registers) {
  constexpr long restart_unless_handled = 514;
  constexpr long epoll_pwait2_call = 441;  // Older headers lack it.
  if (static_cast<long>(registers.rax) == -EINTR &&
      is_among(static_cast<long>(registers.orig_rax),
               {SYS_epoll_wait, SYS_epoll_pwait, epoll_pwait2_call, SYS_rt_sigtimedwait, SYS_semop,
                SYS_semtimedop, SYS_io_getevents, SYS_read, SYS_readv, SYS_write, SYS_writev,
                SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_sendmsg, SYS_accept, SYS_accept4})) {
    registers.rax = -restart_unless_handled;
    ptrace(PTRACE_SETREGS, tid, nullptr, &registers);
  }
}

constexpr int program_counter = UNW_X86_64_RIP;

#elif defined(__aarch64__)

std::map<int, std::uint64_t> numbered(const user_regs_struct& r) {
  std::map<int, std::uint64_t> registers{{UNW_AARCH64_SP, r.sp}, {UNW_AARCH64_PC, r.pc}};
  for (int number = 0; number <= UNW_AARCH64_X30; ++number) registers[number] = r.regs[number];
  return registers;
}

void undo_interruption(int, const user_regs_struct&) {}

constexpr int program_counter = UNW_AARCH64_PC;

#endif

// The stack ends where its mapping does: the read is then cut short.
void copy_stack(int pid, ThreadImage& image) {
  image.stack_address = image.registers.at(UNW_TDEP_SP) - red_zone;
  const iovec local{image.stack.data(), image.stack.size()};
  const iovec remote{reinterpret_cast<void*>(image.stack_address), image.stack.size()};
  image.stack.resize(std::max<ssize_t>(process_vm_readv(pid, &local, 1, &remote, 1, 0), 0));
}

std::optional<SleepPoint> sleep_point(int pid, int tid) {
  return parse_sleep_point(read_or_empty(task_path(pid, tid, "syscall")));
}

// Returns an errno.
int stop_and_copy(int pid, int tid, ThreadImage& image, const Meanwhile& meanwhile) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return errno;
  if (ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) != 0) return errno;
  // Requests fail until the thread has stopped.
  siginfo_t cause{};
  for (const Seconds deadline = monotonic_now() + stop_patience;
       ptrace(PTRACE_GETSIGINFO, tid, nullptr, &cause) != 0; usleep(20)) {
    if (monotonic_now() > deadline) return ETIMEDOUT;
    const auto stat = read_thread_stat(pid, tid);
    if (!stat || stat->state == RunState::gone) return ESRCH;
  }
  user_regs_struct registers{};
  iovec buffer{&registers, sizeof registers};
  if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) != 0) return errno;
  const bool for_us = cause.si_code >> 8 == PTRACE_EVENT_STOP;
  if (for_us && cause.si_signo == SIGTRAP) undo_interruption(tid, registers);
  image.registers = numbered(registers);
  copy_stack(pid, image);
  meanwhile();
  // Otherwise it stopped on the way to a signal, which is passed on.
  ptrace(PTRACE_DETACH, tid, nullptr, for_us ? 0L : static_cast<long>(cause.si_signo));
  return 0;
}

}  // namespace

std::optional<ThreadImage> image_without_stopping(int pid, int tid, const Meanwhile& meanwhile) {
  const std::uint64_t sleeps = times_slept(pid, tid);
  const auto point = sleep_point(pid, tid);
  if (!point) return std::nullopt;
  ThreadImage image{
      .registers = {{UNW_TDEP_SP, point->stack_pointer}, {program_counter, point->program_counter}},
      .stack = std::vector<char>(max_stack_bytes)};
  copy_stack(pid, image);
  meanwhile();
  // It may have run, and come back to the same sleep.
  if (image.stack.empty() || sleep_point(pid, tid) != point || times_slept(pid, tid) != sleeps)
    return std::nullopt;
  return image;
}

bool can_stop_unnoticed(int pid, const Thread& thread) {
  const auto stat = read_thread_stat(pid, thread.tid);
  if (!stat || thread.state == RunState::frozen) return false;
  if (stat->state == RunState::stopped) return true;
  if (stat->state != RunState::running && stat->state != RunState::sleeping) return false;
  const auto point = sleep_point(pid, thread.tid);
  if (!point) return can_stop_running_threads;
  if (point->system_call == SYS_read) {
    return thread.system_call && thread.system_call->resource == Resource::pipe;
  }
#ifdef SYS_poll
  if (is_among(point->system_call, {SYS_poll, SYS_select, SYS_pause})) return true;
#endif
  return is_among(point->system_call,
                  {SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll, SYS_pselect6,
                   SYS_wait4, SYS_waitid, SYS_flock, SYS_rt_sigsuspend, SYS_restart_syscall});
}

std::optional<ThreadImage> image_by_stopping(int pid, int tid, const Meanwhile& meanwhile) {
  ThreadImage image{.stack = std::vector<char>(max_stack_bytes)};
  int error = EAGAIN;
  try {
    std::thread{[&] { error = stop_and_copy(pid, tid, image, meanwhile); }}.join();
  } catch (const std::system_error&) {
    // The job may have used up the limit of threads.
  }
  errno = error;
  if (error != 0) return std::nullopt;
  return image;
}

}  // namespace ddpdiag
