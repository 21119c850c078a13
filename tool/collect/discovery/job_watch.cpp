#include "tool/collect/discovery/job_watch.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "analyzers/diagnose.h"
#include "analyzers/job/job.h"
#include "analyzers/libraries/nccl.h"
#include "tool/collect/discovery/process_list.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/collect/relay.h"
#include "tool/system/clock.h"
#include "tool/system/parallel.h"

namespace ddpdiag {
namespace {

constexpr Seconds interval = 0.1;
constexpr Seconds shortest_stall = 2 * interval;
constexpr Seconds long_watch = 20;
constexpr Seconds relay_patience = 5;

bool is_denied(const Process& process) {
  return process.state != RunState::gone && process.trace.source == TraceSource::shim &&
         std::all_of(process.threads.begin(), process.threads.end(),
                     [](const Thread& thread) { return thread.native.empty(); });
}

// Reports show the gaps of ranks. Where no process could be told to be one, its gaps are the
// reason.
void explain_blindness(Snapshot& snapshot) {
  constexpr std::size_t max_gaps = 3;
  const auto& processes = snapshot.processes;
  if (std::any_of(processes.begin(), processes.end(), [](const Process& process) {
        return process.trace.source != TraceSource::none ||
               (process.nccl && !process.nccl->ends.empty()) ||
               !placement_in(process.environment).scheme.empty();
      })) {
    return;
  }
  for (const Process& process : processes) {
    if (!process.gaps.empty() && snapshot.gaps.size() < max_gaps) {
      snapshot.gaps.push_back(process.gaps.front());
    }
  }
}

// Only native stacks show whether it waits in NCCL. It is left alone once they show that it does
// not.
bool goes_by_native_stacks(const Process& process) {
  if (!process.nccl || process.nccl->obstacle.empty() || has_history(process.trace)) return false;
  const auto is_unread = [](const Thread& thread) { return thread.native.empty(); };
  return std::ranges::all_of(process.threads, is_unread) ||
         find_nccl_caller(process).thread != nullptr;
}

bool is_moving(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.processes, [](const Process& process) {
    return has_history(process.trace) && process.idle && *process.idle < 2 * interval;
  });
}

// The share of a core that a thread uses takes two looks, some time apart.
bool has_unmeasured_work(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.processes, [](const Process& process) {
    return std::ranges::any_of(process.threads, [](const Thread& thread) {
      return thread.state == RunState::running && !thread.cpu_share;
    });
  });
}

// A job seems healthy, but has not moved in the `overtime` since the watch was due to end.
bool has_stopped(const Snapshot& snapshot, Seconds overtime) {
  const auto is_undecided = [&](const JobDiagnosis& job) {
    return job.verdict == Verdict::healthy && job.idle > overtime &&
           job.idle < snapshot.stall_after;
  };
  const Diagnosis diagnosis = diagnose({&snapshot, 1});
  return is_undecided(diagnosis.job) || std::ranges::any_of(diagnosis.other_jobs, is_undecided);
}

}  // namespace

JobWatch::JobWatch(const JobQuery& query, Seconds duration, bool allow_idle,
                   std::optional<SamplingRate> rate)
    : request_{find_jobs(query, collector_)},
      duration_{std::max(duration, interval)},
      stall_after_{std::max(duration, shortest_stall)},
      allow_idle_{allow_idle} {
  request_.threads = usable_cores();
  collector_.start_sampling(rate.value_or(duration > long_watch ? live_rate : brief_rate),
                            request_);
}

bool JobWatch::is_over() const {
  const bool has_nothing = request_.pids.empty() && request_.ring_folders.empty();
  return has_nothing || is_decided_;
}

bool JobWatch::may_end_in_stall() const {
  return first_look_ && !was_moving_ && look_due_ >= end_due_;
}

// Loader workers and restarted ranks appear while we watch.
void JobWatch::follow_children() {
  const ProcessTable table = read_process_table();
  std::set<int> pids{request_.pids.begin(), request_.pids.end()};
  for (bool grew = true; grew;) {
    grew = false;
    for (const auto& [pid, stat] : table) {
      if (pid != getpid() && stat.alive() && pids.contains(stat.parent_pid) &&
          start_time(stat) > *first_look_ - 1) {
        grew |= pids.insert(pid).second;
      }
    }
  }
  request_.pids.assign(pids.begin(), pids.end());
}

Snapshot JobWatch::take(bool native_stacks, bool is_urgent) {
  if (first_look_) {
    const Seconds due = is_urgent ? close_look_due_ : look_due_;
    std::this_thread::sleep_for(std::chrono::duration<Seconds>{due - monotonic_now()});
    follow_children();
  }
  request_.native_stacks = native_stacks || (first_look_ && needs_native_stacks_);
  const Seconds began = monotonic_now();
  Snapshot snapshot = collector_.take(request_);
  needs_native_stacks_ &= std::ranges::any_of(snapshot.processes, goes_by_native_stacks);
  const Seconds now = monotonic_now();
  const bool is_first = !first_look_;
  if (is_first) {
    first_look_ = now;
    end_due_ = began + duration_;
  }
  was_moving_ = is_moving(snapshot);
  // Looking all the time would slow the job that is being measured.
  const Seconds pause = was_moving_ ? std::min({10 * (now - began), 0.5, end_due_ - now}) : 0;
  look_due_ = (is_first && !was_moving_ ? began : now) + std::max(interval, pause);
  close_look_due_ = has_unmeasured_work(snapshot) ? began + interval : now;
  snapshot.stall_after = stall_after_;
  snapshot.allow_idle = allow_idle_;
  explain_blindness(snapshot);
  const Seconds overtime = std::max(now - *first_look_ - duration_, 0.0);
  if (!is_decided_ && !is_first && now >= end_due_)
    is_decided_ = overtime > duration_ + interval || !has_stopped(snapshot, overtime);
  return snapshot;
}

Snapshot JobWatch::look() { return take(false, false); }

Snapshot JobWatch::look_closely(bool is_urgent) {
  Snapshot own = take(true, is_urgent);
  if (request_.ring_folders.size() != 1 ||
      std::none_of(own.processes.begin(), own.processes.end(), is_denied)) {
    return own;
  }
  std::optional<Snapshot> relayed = request_snapshot(request_.ring_folders[0], relay_patience);
  if (!relayed) {
    own.gaps.emplace_back("No `ddpdiag run` answered when asked for the stacks of this job.");
    return own;
  }
  relayed->stall_after = stall_after_;
  relayed->allow_idle |= allow_idle_;
  return std::move(*relayed);
}

}  // namespace ddpdiag
