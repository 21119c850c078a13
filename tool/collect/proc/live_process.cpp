#include "tool/collect/proc/live_process.h"

#include <sys/wait.h>

#include <algorithm>

#include "tool/collect/proc/invocation.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

// CPU time rises in steps of 10 ms, so a shorter interval would measure only noise.
constexpr Seconds shortest_interval = 0.08;

std::vector<Thread> read_threads(int pid, CpuMeter& cpu) {
  std::vector<int> tids = numbered_entries(proc_path(pid, "task"));
  std::stable_partition(tids.begin(), tids.end(), [&](int tid) { return tid == pid; });
  std::vector<Thread> threads;
  for (const int tid : tids) {
    if (const auto stat = read_thread_stat(pid, tid)) {
      threads.push_back({.tid = tid,
                         .name = stat->name,
                         .state = stat->state,
                         .cpu_share = cpu.share(*stat, monotonic_now())});
    }
  }
  cpu.forget_all_but(threads);
  return threads;
}

// From a mask in hex, whose lowest bit is signal 1.
std::vector<int> signals_in(std::string_view text) {
  const auto mask = leading_number<std::uint64_t>(text, 16);
  std::vector<int> signals;
  for (int bit = 0; bit < 64; ++bit) {
    if ((mask >> bit & 1) != 0) signals.push_back(bit + 1);
  }
  return signals;
}

Ending ending_of(const TaskStat& zombie) {
  Ending ending{.time = monotonic_now()};
  // Where access is denied the status reads as 0, which would be a success.
  if (namespace_of(zombie.id, "pid") == 0) return ending;
  if (WIFSIGNALED(zombie.wait_status)) ending.signal = WTERMSIG(zombie.wait_status);
  if (WIFEXITED(zombie.wait_status)) ending.exit_code = WEXITSTATUS(zombie.wait_status);
  return ending;
}

}  // namespace

std::optional<double> CpuMeter::share(const TaskStat& thread, Seconds now) {
  Sample& last = samples_.try_emplace(thread.id, Sample{now, thread.cpu_time}).first->second;
  if (now - last.time >= shortest_interval) {
    const double used = (thread.cpu_time - last.cpu_time) / (now - last.time);
    last = {now, thread.cpu_time, std::clamp(used, 0.0, 1.0)};
  }
  return last.share;
}

void CpuMeter::forget_all_but(const std::vector<Thread>& threads) {
  std::map<int, Sample> kept;
  for (const Thread& thread : threads) kept.insert(samples_.extract(thread.tid));
  samples_ = std::move(kept);
}

Process read_live_process(const TaskStat& stat, const Cgroups& cgroups, CpuMeter& cpu) {
  const int pid = stat.id;
  Process process{.pid = pid,
                  .parent_pid = stat.parent_pid,
                  .forked = stat.forked,
                  .started_at = start_time(stat),
                  .state = stat.state};
  if (!stat.alive()) {
    process.ending = ending_of(stat);
    return process;
  }
  process.command = read_command(pid);
  process.directory = link_target(proc_path(pid, "cwd"));
  process.environment = read_environment(pid);
  const std::string status = read_or_empty(proc_path(pid, "status"));
  process.tracer_pid = leading_number(value_after(status, "TracerPid:"));
  process.handled_signals = signals_in(value_after(status, "SigCgt:"));
  process.hides_handlers = !status.empty() && value_after(status, "SigCgt:").empty();
  process.thread_count = stat.thread_count;
  process.threads = read_threads(pid, cpu);
  if (process.state == RunState::gone) process.state = RunState::sleeping;  // Other threads live.
  if (is_frozen(cgroups)) {
    process.state = RunState::frozen;
    for (Thread& thread : process.threads) thread.state = RunState::frozen;
  }
  return process;
}

}  // namespace ddpdiag
