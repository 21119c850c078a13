#include "tool/run/watcher.h"

#include <algorithm>

#include "analyzers/progress/verdict.h"
#include "tool/run/confirmation.h"
#include "tool/run/launcher_grace.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds tick_length = 0.2;
constexpr Seconds idle_worth_telling = 3;

bool is_suspended(const Process& process) {
  return process.state == RunState::stopped || process.state == RunState::frozen ||
         process.state == RunState::gone;
}

bool all_ended_well(const DiagnosedSnapshots& hang, const Snapshot& at_end) {
  return std::ranges::all_of(hang.diagnosis.job.ranks, [&](const RankProcess& rank) {
    const Process* process = find_process(at_end, rank.process->pid);
    return !hang.is_own(rank) ||
           (process != nullptr && process->ending && process->ending->exit_code == 0);
  });
}

}  // namespace

Watcher::Watcher(std::string ring_folder, const WatchLimits& limits,
                 std::function<std::vector<int>()> processes, PeerWatchers& watchers)
    : ring_folder_{std::move(ring_folder)},
      limits_{limits},
      processes_{std::move(processes)},
      watchers_{watchers},
      monitor_{ring_folder_},
      schedule_{limits.stall,
                {proof_after, likely_deadlock_after, limits.stall, limits.kill_stall.value_or(0)}} {
}

Snapshot Watcher::take(bool native_stacks) {
  CollectRequest request{processes_(), {}, native_stacks};
  if (!ring_folder_.empty()) request.ring_folders.push_back(ring_folder_);
  Snapshot snapshot = collector_.take(request);
  if (suspended_since_) clock_.add({*suspended_since_, snapshot.taken_at});
  snapshot.stall_after = limits_.stall;
  snapshot.allow_idle = limits_.allow_idle;
  snapshot.pauses = clock_.pauses();
  snapshot.interrupted = interrupted_at_.has_value();
  return snapshot;
}

Seconds Watcher::time_to_next_tick() const {
  const auto event = schedule_.next_event();
  return event ? std::clamp(*event - monotonic_now(), 0.01, tick_length) : tick_length;
}

// Ranks that made calls during the hang, as a heartbeat does, prove nothing by making more.
bool Watcher::hung_job_moved() const {
  const JobDiagnosis& job = hang_->diagnosis.job;
  return std::ranges::any_of(job.ranks, [&](const RankProcess& rank) {
    const Seconds idle = rank.process->idle.value_or(0);
    return hang_->is_own(rank) && idle >= 0.9 * job.idle.value_or(0) &&
           monitor_.last_progress_of(rank.process->pid) > hang_->own().taken_at - idle / 2;
  });
}

Watcher::News Watcher::tick() {
  clock_.beat();
  RingProgress progress = monitor_.take();
  const Seconds now = monotonic_now();
  schedule_.add_progress(progress, now);
  // A command that runs on has handled the signal.
  if (interrupted_at_ && now - *interrupted_at_ > 2 * time_to_end_ranks) interrupted_at_.reset();
  // Clean-up after a signal makes calls too.
  if (hang_ && !interrupted_at_ && hung_job_moved()) {
    hang_.reset();
    return News::moved_again;
  }
  if (interrupted_at_) progress.progress_at = 0;
  watchers_.tick(progress);
  // Another instance's look counts as ours. Being later next time leaves the next one to it too.
  if (!hang_ && watchers_.answered_at() > deferred_at_) {
    constexpr Seconds head_start = 2;
    deferred_at_ = watchers_.answered_at();
    schedule_.add_look(progress.idle, deferred_at_ + head_start);
    last_look_.reset();
  }
  const bool may_have_moved = hang_ && schedule_.has_ended_lull();
  if ((!hang_ && watchers_.is_reported()) || (!schedule_.is_due(now) && !may_have_moved))
    return News::none;
  return look();
}

bool Watcher::is_past_limit(const JobDiagnosis& job) const {
  return limits_.kill_stall && job.idle >= limits_.kill_stall;
}

bool Watcher::is_news(const JobDiagnosis& job) const {
  if (!hang_) return true;
  const JobDiagnosis& told = hang_->diagnosis.job;
  return job.ranks.front().process->pid != told.ranks.front().process->pid ||
         (job.proof && !told.proof) || (is_past_limit(job) && !is_fatal_);
}

// A scheduler may stop all that the command started, and leave ddpdiag running. Nothing shows when
// it did, so none of the time since the job's last call counts.
bool Watcher::discount_suspension(const DiagnosedSnapshots& seen) {
  const Snapshot& own = seen.own();
  const bool is_whole = !seen.is_partial() && seen.senders.empty();
  if (!is_whole || !std::ranges::all_of(own.processes, is_suspended)) {
    suspended_since_.reset();
    return false;
  }
  if (!suspended_since_) suspended_since_ = own.taken_at - seen.diagnosis.job.idle.value_or(0);
  return true;
}

Watcher::News Watcher::look() {
  last_look_ = std::make_unique<DiagnosedSnapshots>(take(false));
  // Other hosts are not asked about a wait that is short, or beside which our ranks work.
  if (last_look_->shows_hang() || !(last_look_->diagnosis.job.idle < inferred_proof_after))
    last_look_ = watchers_.complete(std::move(last_look_), false);
  schedule_.add_look(last_look_ ? last_look_->diagnosis.job.idle : std::nullopt, monotonic_now());
  if (!last_look_ || discount_suspension(*last_look_)) return News::none;
  const JobDiagnosis& job = last_look_->diagnosis.job;
  if (!last_look_->shows_hang()) {
    const bool has_moved = hang_ && !interrupted_at_ && job.verdict == Verdict::healthy &&
                           job.idle > 0 && job.idle < hang_->diagnosis.job.idle.value_or(0) / 2;
    if (has_moved) hang_.reset();
    return has_moved ? News::moved_again : News::none;
  }
  if (!is_news(job)) return News::none;
  if (!launcher_may_act(job) && confirm_hang(*last_look_)) return News::hang;
  schedule_.hurry(monotonic_now());
  return News::none;
}

bool Watcher::confirm_hang(const DiagnosedSnapshots& first) {
  auto [closer, is_checked] = confirm(first, [&] {
    return watchers_.complete(std::make_unique<DiagnosedSnapshots>(take(true)), true);
  });
  if (!closer) return false;
  const JobDiagnosis& job = closer->diagnosis.job;
  // A proof that fails its check has no more weight than a stall.
  if (!is_news(job) || (job.proof && !is_checked && job.idle < limits_.stall)) return false;
  is_fatal_ = limits_.kill_stall && (is_checked || is_past_limit(job));
  hang_ = std::move(closer);
  return true;
}

Watcher::News Watcher::interrupt() {
  const Seconds now = monotonic_now();
  interrupted_at_ = now;
  watchers_.check_mail();
  if (hang_ || watchers_.is_reported() || !last_look_ || !schedule_.is_unchanged())
    return News::none;
  const JobDiagnosis& job = last_look_->diagnosis.job;
  if (!(job.idle >= inferred_proof_after / 2)) return News::none;
  std::vector<Snapshot> snapshots = last_look_->snapshots;
  const Seconds since = now - last_look_->own().taken_at;
  for (Snapshot& snapshot : snapshots) {
    for (Process& process : snapshot.processes) {
      if (process.idle) *process.idle += since;
    }
    snapshot.taken_at += since;
    snapshot.stall_after = idle_worth_telling;
  }
  snapshots[0].pauses = clock_.pauses();
  auto seen = std::make_unique<DiagnosedSnapshots>(
      snapshots[0], PeerSnapshots{{snapshots.begin() + 1, snapshots.end()}, last_look_->senders});
  // Ranks that wait for nobody may well have been at work.
  if (!seen->shows_hang() || seen->diagnosis.job.waits.empty()) return News::none;
  hang_ = std::move(seen);
  is_fatal_ = false;
  return News::hang;
}

std::unique_ptr<DiagnosedSnapshots> Watcher::finish() {
  const RingProgress progress = monitor_.take();
  if (!interrupted_at_) watchers_.tick(progress);
  watchers_.check_mail();
  auto at_end = std::make_unique<DiagnosedSnapshots>(take(false));
  if (!hang_ || all_ended_well(*hang_, at_end->own())) return at_end;
  const bool moved = !interrupted_at_ && hung_job_moved();
  return moved ? std::move(at_end) : std::move(hang_);
}

}  // namespace ddpdiag
