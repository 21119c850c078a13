#include "tool/collect/sampling/rank_probe.h"

#include <utility>

#include "analyzers/libraries/library_code.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/process_tree.h"

namespace ddpdiag {
namespace {

SampleState state_of(int pid, int tid) {
  const std::optional<TaskStat> stat = read_thread_stat(pid, tid);
  return stat && stat->state == RunState::running ? SampleState::running : SampleState::asleep;
}

// The second field of schedstat, which not every kernel keeps.
std::optional<Seconds> time_without_core(int pid, int tid) {
  const std::string text = read_task_file(pid, tid, "schedstat");
  const std::vector<std::string_view> fields = tokens(text);
  if (fields.size() < 2) return std::nullopt;
  return static_cast<Seconds>(leading_number<std::uint64_t>(fields[1])) * 1e-9;
}

}  // namespace

RankProbe::RankProbe(SampledRank rank, SymbolFinder& finder)
    : rank_{std::move(rank)}, finder_{finder} {
  if (!rank_.ring.empty()) ring_.emplace(rank_.ring);
}

std::optional<ProbeResult> RankProbe::look(Seconds now) {
  constexpr Seconds check_interval = 1;
  const bool is_check_due = now - checked_at_ >= check_interval;
  if (is_check_due) {
    checked_at_ = now;
    const std::optional<TaskStat> stat = read_process_stat(rank_.pid);
    is_gone_ = !stat || !stat->alive() || stat->start_ticks != rank_.start_ticks;
  }
  const ProgramThread thread = ring_ ? ring_->program_thread() : ProgramThread{rank_.tid};
  if (is_gone_ || thread.tid == 0) return std::nullopt;
  if (!stacks_) stacks_.emplace(rank_.pid, finder_);
  ProbeResult probed{.state = SampleState::waiting};
  if (!thread.is_waiting) probed.state = state_of(rank_.pid, thread.tid);
  probed.stack = stacks_->read(thread.tid);
  if (is_check_due) probed.starved = time_without_core(rank_.pid, thread.tid);
  const bool awaits_loader = is_at(probed.stack, LibraryCode::loader_waits);
  has_loader_ |= awaits_loader;
  list_workers(now, has_loader_ ? 2 : 20);
  // Whatever the rank does, so that these looks give the share of time in which workers are busy.
  if (++looks_ % 2 == 0) probed.worker = look_at_a_worker();
  if (awaits_loader) follow_into_worker(probed);
  return probed;
}

void RankProbe::list_workers(Seconds now, Seconds interval) {
  if (now - workers_listed_at_ < interval) return;
  workers_listed_at_ = now;
  // One that was first seen while it forked or started its interpreter gets another try.
  for (const int pid : std::exchange(unread_workers_, {})) workers_.erase(pid);
  Workers living;
  for (const int pid : descendants_of(rank_.pid)) living[pid] = std::move(workers_[pid]);
  workers_ = std::move(living);
}

Stack RankProbe::read_worker(Workers::value_type& worker) {
  auto& [pid, sampler] = worker;
  if (!sampler) sampler = std::make_unique<StackSampler>(pid, finder_);
  Stack stack = sampler->read(pid);
  if (stack.empty()) unread_workers_.insert(pid);
  return stack;
}

WorkerState RankProbe::look_at_a_worker() {
  if (workers_.empty()) return WorkerState::unseen;
  const Stack stack = read_worker(next_worker(last_looked_at_));
  if (!is_at(stack, LibraryCode::loader)) return WorkerState::unseen;
  has_loader_ = true;
  return is_at(stack, LibraryCode::loader_fetches) ? WorkerState::fetching : WorkerState::idle;
}

// The workers take turns, so that each costs little and all are seen.
RankProbe::Workers::value_type& RankProbe::next_worker(int& last) {
  const auto next = workers_.upper_bound(last);
  auto& worker = *(next != workers_.end() ? next : workers_.begin());
  last = worker.first;
  return worker;
}

void RankProbe::follow_into_worker(ProbeResult& probed) {
  constexpr std::size_t most_tries = 4;
  for (std::size_t tries = 0; tries < std::min(most_tries, workers_.size()); ++tries) {
    const Stack stack = read_worker(next_worker(last_followed_));
    const Frame* fetch = frame_at(stack, LibraryCode::loader_fetches);
    if (fetch == nullptr) continue;
    std::vector<Frame> joined(stack.data(), fetch + 1);
    joined.insert(joined.end(), probed.stack.begin(), probed.stack.end());
    probed.stack = std::move(joined);
    probed.state = state_of(last_followed_, last_followed_);
    return;
  }
}

}  // namespace ddpdiag
