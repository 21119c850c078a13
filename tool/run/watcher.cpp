#include "tool/run/watcher.h"

#include <algorithm>

#include "analyzers/progress/verdict.h"
#include "tool/collect/ring_remains.h"
#include "tool/run/confirmation.h"
#include "tool/run/ended_hangs.h"
#include "tool/run/launcher_grace.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds tick_length = 0.2;
constexpr Seconds idle_worth_telling = 3;
constexpr Seconds longest_between_kept_looks = 60;

bool is_suspended(const Process& process) {
  return process.state == RunState::stopped || process.state == RunState::frozen ||
         process.state == RunState::gone;
}

bool all_own_ranks(const DiagnosedSnapshots& seen, const Snapshot& at_end, auto condition) {
  return std::ranges::all_of(seen.diagnosis.job.ranks, [&](const RankProcess& rank) {
    const Process* process = find_process(at_end, rank.process->pid);
    return !seen.is_own(rank) || (process != nullptr && condition(*process));
  });
}

bool ended_well(const Process& process) { return process.ending && process.ending->exit_code == 0; }

}  // namespace

Watcher::Watcher(std::vector<std::string> command, std::string ring_folder,
                 const WatchLimits& limits, std::function<std::vector<int>()> processes,
                 PeerWatchers& watchers)
    : command_{std::move(command)},
      ring_folder_{std::move(ring_folder)},
      limits_{limits},
      processes_{std::move(processes)},
      watchers_{watchers},
      monitor_{ring_folder_},
      schedule_{limits.stall,
                {proof_after, likely_deadlock_after, limits.stall, limits.kill_stall.value_or(0)}},
      hold_{limits.grace},
      writes_{processes_} {}

void Watcher::start() {
  clock_.start();
  if (!ring_folder_.empty())
    collector_.start_sampling(lasting_rate, {.ring_folders = {ring_folder_}});
}

Snapshot Watcher::collect(CollectRequest request) {
  request.pids = processes_();
  if (!ring_folder_.empty()) request.ring_folders.push_back(ring_folder_);
  Snapshot snapshot = collector_.take(request);
  if (suspended_since_) clock_.add({*suspended_since_, snapshot.taken_at});
  snapshot.stall_after = limits_.stall;
  snapshot.allow_idle = limits_.allow_idle;
  snapshot.pauses = clock_.pauses();
  snapshot.interrupted = interrupted_at_.has_value();
  snapshot.command = command_;
  if (limits_.kill_stall && !request.is_glance) snapshot.writes = writes_.look(request.pids);
  std::set<int> ended;
  for (const Process& process : snapshot.processes) {
    const auto found = forgotten_at_.find(process.pid);
    if (found != forgotten_at_.end() && process.started_at < found->second)
      ended.insert(process.pid);
  }
  std::erase_if(forgotten_at_, [&](const auto& one) { return !ended.contains(one.first); });
  drop_families(snapshot, std::move(ended));
  if (std::string note = budget_.note(); !note.empty()) snapshot.gaps.push_back(std::move(note));
  return snapshot;
}

void Watcher::forget(const std::vector<int>& pids) {
  for (const int pid : pids) forgotten_at_[pid] = monotonic_now();
  drop_hang();
  last_look_.reset();
}

std::vector<std::string> Watcher::own_writes() {
  return writes_at_risk(DiagnosedSnapshots{take(false)}, limits_.kill_scope);
}

void Watcher::drop_old_rings() {
  const std::vector<FinishedRing> finished = monitor_.finished();
  if (!budget_.is_exceeded(finished)) return;
  const DiagnosedSnapshots seen{glance()};
  for (const std::uint64_t inode : budget_.choose(finished, seen.diagnosis)) monitor_.remove(inode);
}

void Watcher::drop_hang() {
  hang_.reset();
  hold_.reset();
}

Seconds Watcher::time_to_next_tick() const {
  const auto event = schedule_.next_event();
  return event ? std::clamp(*event - monotonic_now(), 0.01, tick_length) : tick_length;
}

// Ranks that made calls during the hang, as a heartbeat does, prove nothing by making more.
bool Watcher::has_moved_since(const DiagnosedSnapshots& seen) const {
  const JobDiagnosis& job = seen.diagnosis.job;
  return std::ranges::any_of(job.ranks, [&](const RankProcess& rank) {
    const Seconds idle = rank.process->idle.value_or(0);
    return seen.is_own(rank) && idle >= 0.9 * job.idle.value_or(0) &&
           monitor_.last_progress_of(rank.process->pid) > seen.own().taken_at - idle / 2;
  });
}

Watcher::News Watcher::tick() {
  clock_.beat();
  if (limits_.kill_stall) writes_.tick();
  drop_old_rings();
  RingProgress progress = monitor_.take();
  const Seconds now = monotonic_now();
  schedule_.add_progress(progress, now);
  if (progress.has_called) last_call_at_ = progress.progress_at;
  // A command that runs on has handled the signal.
  if (interrupted_at_ && now - *interrupted_at_ > 2 * time_to_end_ranks) interrupted_at_.reset();
  // Clean-up after a signal makes calls too.
  if (hang_ && !interrupted_at_ && has_moved_since(*hang_)) {
    drop_hang();
    return News::moved_again;
  }
  if (long_wait_ && !interrupted_at_ && has_moved_since(*long_wait_)) {
    long_wait_.reset();
    return News::long_wait_over;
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
  const bool may_have_moved = hang_ && schedule_.has_ended_period();
  if ((!hang_ && watchers_.is_reported()) || (!schedule_.is_due(now) && !may_have_moved))
    return News::none;
  return look();
}

bool Watcher::is_to_end(const DiagnosedSnapshots& seen, bool is_proven) {
  const JobDiagnosis& job = seen.diagnosis.job;
  if (!limits_.kill_stall) return false;
  const bool is_due = (is_proven && job.recoveries.empty()) || job.idle >= limits_.kill_stall;
  return is_due && !hold_.holds(job, writes_at_risk(seen, limits_.kill_scope), monotonic_now());
}

bool Watcher::is_news(const JobDiagnosis& job) const {
  if (!hang_) return true;
  const JobDiagnosis& told = hang_->diagnosis.job;
  return job.ranks.front().process->pid != told.ranks.front().process->pid ||
         (job.proof && !told.proof);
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
    if (has_moved) drop_hang();
    return has_moved ? News::moved_again : note_long_wait();
  }
  if (!is_news(job) && (is_fatal_ || !is_to_end(*last_look_, job.proof.has_value()))) {
    if (hold_.is_holding()) schedule_.hurry(monotonic_now());
    return News::none;
  }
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
  if (job.proof && !is_checked && job.idle < limits_.stall) return false;
  const bool is_fatal = is_to_end(*closer, is_checked);
  if (!is_news(job) && !is_fatal) return false;
  is_fatal_ = is_fatal;
  if (hold_.is_holding()) schedule_.hurry(monotonic_now());
  if (const std::string note = hold_.note(); !note.empty()) {
    closer->snapshots[0].gaps.push_back(note);
    closer->diagnosis.job.unknowns.push_back(note);
  }
  hang_ = std::move(closer);
  long_wait_.reset();
  return true;
}

std::unique_ptr<DiagnosedSnapshots> Watcher::last_look_as_stall(Seconds now) {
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
  return seen->shows_hang() && !seen->diagnosis.job.waits.empty() ? std::move(seen) : nullptr;
}

Watcher::News Watcher::note_long_wait() {
  const Seconds idle = last_look_->diagnosis.job.idle.value_or(0);
  if (!limits_.keeps_long_waits || hang_ || idle < idle_worth_telling) return News::none;
  const Seconds now = last_look_->own().taken_at;
  if (long_wait_ &&
      now - long_wait_->own().taken_at < std::min(idle / 2, longest_between_kept_looks))
    return News::none;
  std::unique_ptr<DiagnosedSnapshots> seen = last_look_as_stall(now);
  if (!seen) return News::none;
  long_wait_ = std::move(seen);
  return News::long_wait;
}

Watcher::News Watcher::interrupt() {
  const Seconds now = monotonic_now();
  interrupted_at_ = now;
  watchers_.check_mail();
  if (hang_ || watchers_.is_reported() || !last_look_ || !schedule_.is_unchanged() ||
      !(last_look_->diagnosis.job.idle >= inferred_proof_after / 2))
    return News::none;
  hang_ = last_look_as_stall(now);
  is_fatal_ = false;
  return hang_ ? News::hang : News::none;
}

std::unique_ptr<DiagnosedSnapshots> Watcher::finish(bool command_was_killed) {
  const RingProgress progress = monitor_.take();
  if (!interrupted_at_) watchers_.tick(progress);
  watchers_.check_mail();
  auto at_end = std::make_unique<DiagnosedSnapshots>(take(false));
  const Snapshot& last = at_end->own();
  // A scheduler kills one process after another.
  const auto was_killed = [&](const Process& rank) {
    return was_killed_from_outside(last, rank) ||
           (command_was_killed && rank.state != RunState::gone);
  };
  if (!hang_ && long_wait_ && !has_moved_since(*long_wait_) &&
      all_own_ranks(*long_wait_, last, was_killed)) {
    Snapshot before = long_wait_->own();
    before.gaps.emplace_back("The job was then killed from outside. This is how it stood.");
    const auto& all = long_wait_->snapshots;
    return std::make_unique<DiagnosedSnapshots>(
        std::move(before), PeerSnapshots{{all.begin() + 1, all.end()}, long_wait_->senders});
  }
  if (!hang_ || all_own_ranks(*hang_, last, ended_well)) return at_end;
  const bool moved = !interrupted_at_ && has_moved_since(*hang_);
  return moved ? std::move(at_end) : std::move(hang_);
}

}  // namespace ddpdiag
