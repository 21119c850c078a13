#include "tool/collect/history.h"

#include <algorithm>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {

namespace {

bool is_in_transfer(const Thread& thread) {
  constexpr std::string_view file = "/distributed_c10d.py";
  return find_frame(thread.python, file, "send") != nullptr ||
         find_frame(thread.python, file, "recv") != nullptr;
}

std::uint64_t times_slept(int pid, int tid) {
  const std::string status = read_or_empty(task_path(pid, tid, "status"));
  return leading_number<std::uint64_t>(value_after(status, "voluntary_ctxt_switches:"));
}

}  // namespace

std::optional<Seconds> StackClock::idle(const Process& process, Seconds now) {
  if (process.trace.source == TraceSource::shim || !process.python_stacks_read) return process.idle;
  std::vector<Stack> stacks;
  std::uint64_t transfer_sleeps = 0;
  for (const Thread& thread : process.threads) {
    if (!thread.python.empty()) stacks.push_back(thread.python);
    if (!is_in_transfer(thread)) continue;
    makes_transfers_ = true;
    // A stage of a pipeline is found in recv() at every look. If it slept anew, it is the next one.
    if (thread.system_call && thread.system_call->resource == Resource::private_lock) {
      transfer_sleeps += times_slept(process.pid, thread.tid);
    }
  }
  if (!since_ || stacks != stacks_ || transfer_sleeps != transfer_sleeps_) since_ = now;
  stacks_ = std::move(stacks);
  transfer_sleeps_ = transfer_sleeps;

  const Seconds unchanged = now - *since_;
  if (!process.idle) return unchanged;
  // The Flight Recorder knows of earlier times, but on Gloo of no send or receive.
  return makes_transfers_ ? std::min(*process.idle, unchanged) : *process.idle;
}

void OomCounters::advance() {
  for (auto& [cgroups, count] : counts_) {
    count = {count.now, std::max(count.now, oom_kill_count(cgroups).value_or(0))};
  }
}

const OomCounters::Counts& OomCounters::counts(const Cgroups& cgroups) {
  const auto [entry, added] = counts_.try_emplace(cgroups);
  if (added) entry->second.before = entry->second.now = oom_kill_count(cgroups).value_or(0);
  return entry->second;
}

}  // namespace ddpdiag
