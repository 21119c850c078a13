#include "tool/run/watcher.h"

#include <unistd.h>

#include <algorithm>

#include "analyzers/diagnose.h"
#include "analyzers/job/stack_evidence.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds shortest_pause = 0.7;
constexpr Seconds longest_pause = 30;
// torchrun and mp.spawn notice a death within seconds, and give a signalled rank 30 s to end.
constexpr Seconds time_to_notice_death = 6;
constexpr Seconds time_to_end_ranks = 40;
constexpr Seconds time_for_destructors = 15;
constexpr Seconds idle_worth_telling = 3;

// PyTorch's destructors take seconds, and only then is the exit status known.
bool is_busy_exiting(const Process& process) {
  if (!process.python_stacks_read || process.threads.empty()) return false;
  const Thread& main = process.threads.front();
  return main.python.empty() && !is_asleep(main) && process.idle < time_for_destructors;
}

bool launcher_may_act(const Sighting& sighting) {
  return std::ranges::any_of(sighting.diagnosis.job.ranks, [](const RankProcess& rank) {
    const Seconds now = rank.snapshot->taken_at;
    const Process& process = *rank.process;
    const auto& ending = process.ending;
    if (is_busy_exiting(process)) return true;
    if (ending && ending->exit_code != 0 && now - ending->time < time_to_notice_death) return true;
    return process.state != RunState::gone && process.sent_signal &&
           now - process.sent_signal->time < time_to_end_ranks;
  });
}

bool is_same_hang(const JobDiagnosis& one, const JobDiagnosis& other) {
  const bool worse = one.verdict == Verdict::stalled && other.verdict == Verdict::deadlock;
  return !worse && one.ranks.front().process->pid == other.ranks.front().process->pid;
}

bool all_ended_well(const Sighting& hang, const Snapshot& at_end) {
  return std::ranges::all_of(hang.diagnosis.job.ranks, [&](const RankProcess& rank) {
    const Process* process = find_process(at_end, rank.process->pid);
    return !hang.is_own(rank) ||
           (process != nullptr && process->ending && process->ending->exit_code == 0);
  });
}

}  // namespace

Watcher::Watcher(std::string ring_folder, Seconds stall,
                 std::function<std::vector<int>()> processes, Cohort& cohort)
    : ring_folder_{std::move(ring_folder)},
      stall_{stall},
      processes_{std::move(processes)},
      cohort_{cohort},
      monitor_{ring_folder_} {}

Snapshot Watcher::take(bool native_stacks) {
  CollectRequest request{processes_(), {}, native_stacks};
  if (!ring_folder_.empty()) request.ring_folders.push_back(ring_folder_);
  Snapshot snapshot = collector_.take(request);
  snapshot.stall_after = stall_;
  snapshot.interrupted = interrupted_at_.has_value();
  return snapshot;
}

std::unique_ptr<Sighting> Watcher::sight(bool native_stacks) {
  return cohort_.complete(std::make_unique<Sighting>(take(native_stacks)), native_stacks);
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
    const Seconds idle_since = hang_->own().taken_at - rank.process->idle.value_or(0) / 2;
    return hang_->is_own(rank) && monitor_.last_progress_of(rank.process->pid) > idle_since;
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
  if (interrupted_at_) pulse_.progress_at = 0;
  cohort_.tick(pulse_);
  if (!hang_ && cohort_.answered_at() > looked_at_) defer_to_cohort();
  if ((!hang_ && cohort_.is_reported()) || !is_time_to_look(monotonic_now())) return News::none;
  const News news = look();
  looked_at_ = monotonic_now();
  looked_at_fingerprint_ = pulse_.fingerprint;
  return news;
}

// Another instance's look counts as ours. Being later next time leaves the next one to it too.
void Watcher::defer_to_cohort() {
  constexpr Seconds head_start = 2;
  looked_at_ = cohort_.answered_at() + head_start;
  looked_at_fingerprint_ = pulse_.fingerprint;
  pause_ = std::min(std::max(2 * pause_, shortest_pause), longest_pause);
  last_look_.reset();
}

Watcher::News Watcher::look() {
  last_look_ = sight(false);
  if (!last_look_ || !last_look_->shows_hang() ||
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
  auto closer = sight(true);
  if (!closer || !closer->shows_hang()) return false;
  hang_ = std::move(closer);
  return true;
}

Watcher::News Watcher::interrupt() {
  const Seconds now = monotonic_now();
  interrupted_at_ = now;
  cohort_.check_mail();
  const bool look_is_current =
      !cohort_.is_reported() && last_look_ && pulse_.fingerprint == looked_at_fingerprint_;
  if (hang_ || !look_is_current || pulse_.idle_waiting < idle_worth_telling) return News::none;
  std::vector<Snapshot> snapshots = last_look_->snapshots;
  const Seconds since = now - last_look_->own().taken_at;
  for (Snapshot& snapshot : snapshots) {
    for (Process& process : snapshot.processes) {
      if (process.idle) *process.idle += since;
    }
    snapshot.taken_at += since;
    snapshot.stall_after = idle_worth_telling;
  }
  auto sighting = std::make_unique<Sighting>(
      snapshots[0], PeerSnapshots{{snapshots.begin() + 1, snapshots.end()}, last_look_->senders});
  if (!sighting->shows_hang()) return News::none;
  hang_ = std::move(sighting);
  return News::hang;
}

std::unique_ptr<Sighting> Watcher::finish() {
  pulse_ = monitor_.take();
  if (!interrupted_at_) cohort_.tick(pulse_);
  cohort_.check_mail();
  auto at_end = std::make_unique<Sighting>(take(false));
  if (!hang_ || all_ended_well(*hang_, at_end->own())) return at_end;
  const bool moved = !interrupted_at_ && hung_job_moved();
  return moved ? std::move(at_end) : std::move(hang_);
}

}  // namespace ddpdiag
