#include "tool/collect/proc/task_stat.h"

#include <unistd.h>

#include <ctime>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr std::uint64_t forked_without_exec = 0x40;  // PF_FORKNOEXEC
constexpr std::uint64_t kernel_thread = 0x200000;    // PF_KTHREAD

Seconds from_ticks(std::uint64_t ticks) {
  return static_cast<Seconds>(ticks) / static_cast<Seconds>(sysconf(_SC_CLK_TCK));
}

RunState state_of(char letter) {
  switch (letter) {
    case 'R':
      return RunState::running;
    case 'S':
    case 'I':
      return RunState::sleeping;
    case 'D':
      return RunState::disk_sleep;
    case 'T':
      return RunState::stopped;
    case 't':
      return RunState::traced;
    case 'Z':
    case 'X':
      return RunState::gone;
    default:
      return RunState::unknown;
  }
}

}  // namespace

std::optional<TaskStat> parse_task_stat(std::string_view text) {
  // The name may hold blanks and parentheses.
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  const auto fields = tokens(text.substr(close + 1));
  if (fields.size() < 20) return std::nullopt;
  // Numbered as in proc(5).
  const auto field = [&](std::size_t number) {
    return number - 3 < fields.size() ? leading_number<std::uint64_t>(fields[number - 3]) : 0;
  };
  return TaskStat{.id = leading_number(text),
                  .name = std::string{text.substr(open + 1, close - open - 1)},
                  .state = state_of(fields[0][0]),
                  .parent_pid = static_cast<int>(field(4)),
                  .session = static_cast<int>(field(6)),
                  .forked = (field(9) & forked_without_exec) != 0,
                  .kernel_thread = (field(9) & kernel_thread) != 0,
                  .cpu_time = from_ticks(field(14) + field(15)),
                  .system_time = from_ticks(field(15)),
                  .thread_count = static_cast<int>(field(20)),
                  .start_ticks = field(22),
                  .wait_status = static_cast<int>(field(52))};
}

std::optional<TaskStat> read_process_stat(int pid) {
  return parse_task_stat(read_or_empty(proc_path(pid, "stat")));
}

std::optional<TaskStat> read_thread_stat(int pid, int tid) {
  return parse_task_stat(read_task_file(pid, tid, "stat"));
}

Seconds start_time(const TaskStat& stat) {
  // Start ticks count the time that the machine was suspended; the monotonic clock does not.
  static const Seconds suspended = [] {
    timespec boot{};
    clock_gettime(CLOCK_BOOTTIME, &boot);
    return static_cast<Seconds>(boot.tv_sec) + static_cast<Seconds>(boot.tv_nsec) * 1e-9 -
           monotonic_now();
  }();
  return from_ticks(stat.start_ticks) - suspended;
}

}  // namespace ddpdiag
