#include "tool/run/watcher.h"

#include <unistd.h>

#include <algorithm>

#include "analyzers/diagnose.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds shortest_pause = 0.7;
constexpr Seconds longest_pause = 30;
// torchrun and mp.spawn notice a death within seconds, and give a signalled rank 30 s to end.
constexpr Seconds time_to_notice_death = 6;
constexpr Seconds time_to_end_ranks = 40;
constexpr Seconds idle_worth_telling = 3;

bool launcher_may_act(const Sighting& sighting) {
  const Seconds now = sighting.snapshot.taken_at;
  return std::ranges::any_of(sighting.diagnosis.job.ranks, [&](const RankProcess& rank) {
    const Process& process = *rank.process;
    const auto& ending = process.ending;
    if (ending && ending->exit_code != 0 && now - ending->time < time_to_notice_death) return true;
    return process.state != RunState::gone && process.sent_signal &&
           now - process.sent_signal->time < time_to_end_ranks;
  });
}

bool is_same_hang(const JobDiagnosis& one, const JobDiagnosis& other) {
  const bool worse = one.verdict == Verdict::stalled && other.verdict == Verdict::deadlock;
  return !worse && one.ranks.front().process->pid == other.ranks.front().process->pid;
}

bool all_ended_well(const JobDiagnosis& job, const Snapshot& at_end) {
  return std::ranges::all_of(job.ranks, [&](const RankProcess& rank) {
    const auto process = std::ranges::find(at_end.processes, rank.process->pid, &Process::pid);
    return process != at_end.processes.end() && process->ending && process->ending->exit_code == 0;
  });
}

}  // namespace

Sighting::Sighting(Snapshot taken)
    : snapshot{std::move(taken)}, diagnosis{diagnose({&snapshot, 1})} {}

bool Sighting::shows_hang() const {
  return diagnosis.job.verdict == Verdict::deadlock || diagnosis.job.verdict == Verdict::stalled;
}

Watcher::Watcher(std::string ring_folder, Seconds stall,
                 std::function<std::vector<int>()> processes)
    : ring_folder_{std::move(ring_folder)},
      stall_{stall},
      processes_{std::move(processes)},
      monitor_{ring_folder_} {}

Snapshot Watcher::take(bool native_stacks) {
  CollectRequest request{processes_(), {}, native_stacks};
  if (!ring_folder_.empty()) request.ring_folders.push_back(ring_folder_);
  Snapshot snapshot = collector_.take(request);
  snapshot.stall_after = stall_;
  snapshot.interrupted = interrupted_at_.has_value();
  return snapshot;
}

// While nothing changes the pauses double, so that a long, harmless wait costs little.
bool Watcher::is_time_to_look(Seconds now) {
  const Seconds since = now - looked_at_;
  const bool overdue = pulse_.idle >= stall_;
  if ((pulse_.idle_waiting < deadlock_idle && !overdue) || since < shortest_pause) return false;
  const bool just_overdue = overdue && pulse_.idle - since < stall_;
  if (pulse_.fingerprint != looked_at_fingerprint_ || just_overdue) {
    pause_ = shortest_pause;
    return true;
  }
  if (since < pause_) return false;
  pause_ = std::min(2 * pause_, longest_pause);
  return true;
}

bool Watcher::hung_job_moved() const {
  return std::ranges::any_of(hang_->diagnosis.job.ranks, [&](const RankProcess& rank) {
    const Seconds idle_since = hang_->snapshot.taken_at - rank.process->idle.value_or(0) / 2;
    return monitor_.last_progress_of(rank.process->pid) > idle_since;
  });
}

Watcher::News Watcher::tick() {
  pulse_ = monitor_.take();
  // A command that runs on has handled the signal.
  if (interrupted_at_ && monotonic_now() - *interrupted_at_ > 2 * time_to_end_ranks)
    interrupted_at_.reset();
  // Clean-up after a signal makes calls too.
  if (hang_ && !interrupted_at_ && hung_job_moved()) {
    hang_.reset();
    return News::moved_again;
  }
  if (!is_time_to_look(monotonic_now())) return News::none;
  const News news = look();
  looked_at_ = monotonic_now();
  looked_at_fingerprint_ = pulse_.fingerprint;
  return news;
}

Watcher::News Watcher::look() {
  last_look_ = std::make_unique<Sighting>(take(false));
  if (!last_look_->shows_hang() ||
      (hang_ && is_same_hang(hang_->diagnosis.job, last_look_->diagnosis.job)))
    return News::none;
  if (launcher_may_act(*last_look_)) {
    pause_ = shortest_pause;
    return News::none;
  }
  return confirm_hang() ? News::hang : News::none;
}

bool Watcher::confirm_hang() {
  // Whether a rank computes is judged over the time between two snapshots.
  if (!last_look_ || last_look_->diagnosis.job.verdict != Verdict::deadlock) usleep(300'000);
  auto closer = std::make_unique<Sighting>(take(true));
  if (!closer->shows_hang()) return false;
  hang_ = std::move(closer);
  return true;
}

Watcher::News Watcher::interrupt() {
  const Seconds now = monotonic_now();
  interrupted_at_ = now;
  const bool look_is_current = last_look_ && pulse_.fingerprint == looked_at_fingerprint_;
  if (hang_ || !look_is_current || pulse_.idle_waiting < idle_worth_telling) return News::none;
  Snapshot snapshot = last_look_->snapshot;
  for (Process& process : snapshot.processes) {
    if (process.idle) *process.idle += now - snapshot.taken_at;
  }
  snapshot.taken_at = now;
  snapshot.stall_after = idle_worth_telling;
  auto sighting = std::make_unique<Sighting>(std::move(snapshot));
  if (!sighting->shows_hang()) return News::none;
  hang_ = std::move(sighting);
  return News::hang;
}

std::unique_ptr<Sighting> Watcher::finish() {
  monitor_.take();
  auto at_end = std::make_unique<Sighting>(take(false));
  if (!hang_ || all_ended_well(hang_->diagnosis.job, at_end->snapshot)) return at_end;
  const bool moved = !interrupted_at_ && hung_job_moved();
  return moved ? std::move(at_end) : std::move(hang_);
}

}  // namespace ddpdiag
