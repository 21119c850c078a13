#include "tool/collect/proc/system_call_table.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

namespace ddpdiag {
namespace {

using enum CallShape;

#define CALL(name, ...) \
  CallInfo { SYS_##name, #name, __VA_ARGS__ }

constexpr std::array calls{
    CALL(read, descriptor),
    CALL(readv, descriptor),
    CALL(pread64, descriptor),
    CALL(preadv, descriptor),
    CALL(write, descriptor),
    CALL(writev, descriptor),
    CALL(pwrite64, descriptor),
    CALL(pwritev, descriptor),
    CALL(sendfile, descriptor),
    CALL(fsync, descriptor),
    CALL(fdatasync, descriptor),
    CALL(fstat, descriptor),
    CALL(getdents64, descriptor),
    CALL(ioctl, descriptor),
    CALL(close, descriptor),
    CALL(accept, descriptor),
    CALL(accept4, descriptor),
    CALL(connect, descriptor),
    CALL(recvfrom, descriptor),
    CALL(recvmsg, descriptor),
    CALL(sendto, descriptor),
    CALL(sendmsg, descriptor),
    CALL(openat, path_at),
    CALL(newfstatat, path_at),
    CALL(statx, path_at),
    CALL(faccessat, path_at),
    CALL(mkdirat, path_at),
    CALL(unlinkat, path_at),
    CALL(renameat, path_at),
    CALL(flock, flock),
    CALL(fcntl, fcntl),
    CALL(futex, futex, 3),
    CALL(nanosleep, sleep, 0),
    CALL(clock_nanosleep, sleep, 2),
    CALL(ppoll, poll, 2),
    CALL(pselect6, select, 4),
    CALL(epoll_pwait, epoll, -1, 3),
    CALL(wait4, wait4),
    CALL(waitid, waitid),
    CALL(rt_sigtimedwait, nothing, 2),
    CALL(rt_sigsuspend, nothing),
    CALL(semop, nothing),
    CALL(semtimedop, nothing, 3),
    CALL(io_getevents, nothing, 4),
    CALL(sched_yield, nothing),
    CALL(mmap, nothing),
    CALL(munmap, nothing),
    CALL(msync, nothing),
    CALL(clone, nothing),
    CALL(exit_group, nothing),
    CALL(restart_syscall, nothing),
#ifdef SYS_open  // Older forms, which x86-64 has and aarch64 does not.
    CALL(open, path),
    CALL(stat, path),
    CALL(lstat, path),
    CALL(access, path),
    CALL(mkdir, path),
    CALL(unlink, path),
    CALL(rename, path),
    CALL(poll, poll, -1, 2),
    CALL(select, select, 4),
    CALL(epoll_wait, epoll, -1, 3),
    CALL(pause, nothing),
    CALL(vfork, nothing),
#endif
};

#undef CALL

#ifdef SYS_poll
constexpr long poll_number = SYS_poll;
#else
constexpr long poll_number = SYS_ppoll;
#endif

}  // namespace

const CallInfo* find_system_call(long number) {
  const auto* found = std::find_if(calls.begin(), calls.end(),
                                   [&](const CallInfo& call) { return call.number == number; });
  return found == calls.end() ? nullptr : found;
}

const CallInfo* system_call_sleeping_in(std::string_view kernel_function) {
  constexpr auto parts = std::to_array<std::pair<std::string_view, long>>({
      {"futex", SYS_futex},
      {"nanosleep", SYS_nanosleep},
      {"poll_schedule", poll_number},
      {"sys_poll", poll_number},
      {"pipe_read", SYS_read},
      {"pipe_write", SYS_write},
      {"wait_for_partner", SYS_openat},
      {"fifo_open", SYS_openat},
      {"locks_lock_inode_wait", SYS_flock},
      {"do_wait", SYS_wait4},
  });
  for (const auto& [part, number] : parts) {
    if (kernel_function.find(part) != std::string_view::npos) return find_system_call(number);
  }
  return nullptr;
}

}  // namespace ddpdiag
