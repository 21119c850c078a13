#include "tool/commands/watch_job.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/diagnose.h"
#include "analyzers/progress/proof_check.h"
#include "tool/collect/ring_remains.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// Without rings, nothing says how a process ended: a job that finished would look as if it died.
void require_something_left(const Snapshot& snapshot, const std::vector<int>& pids) {
  const bool any =
      std::any_of(snapshot.processes.begin(), snapshot.processes.end(), [](const Process& process) {
        return process.state != RunState::gone || process.trace.source == TraceSource::shim;
      });
  if (any) return;
  if (pids.empty()) throw Error{"no training job runs on this host."};
  throw Error{fmt::format("the job of process {} ended while it was being read.", pids.front())};
}

Snapshot look_until_decided(JobWatch& watch, const std::vector<int>& pids, bool wants_stacks) {
  const auto verdict = [&](const Snapshot& snapshot) {
    require_something_left(snapshot, pids);
    return diagnose_for({&snapshot, 1}, pids).job.verdict;
  };
  // Without the shim only native stacks show that a rank waits for its GPU, and so give a proof.
  enum class Closeness : std::uint8_t { not_yet, next, tried } closeness = Closeness::not_yet;
  for (bool doubted = false; !watch.is_over();) {
    const bool is_close =
        closeness == Closeness::next || (wants_stacks && watch.may_end_in_stall());
    Snapshot first = is_close ? watch.look_closely(false) : watch.look();
    require_something_left(first, pids);
    if (is_close && watch.is_over()) return first;
    const Diagnosis diagnosis = diagnose_for({&first, 1}, pids);
    if (closeness == Closeness::next) closeness = Closeness::tried;
    if (closeness == Closeness::not_yet && diagnosis.job.likely_deadlock)
      closeness = Closeness::next;
    if (!diagnosis.job.proof || doubted) continue;
    Snapshot closer = watch.look_closely();
    if (verdict(closer) == Verdict::deadlock && proof_holds(diagnosis.job, {&closer, 1}))
      return closer;
    doubted = true;
  }
  // A job that moves is not searched for stacks that nobody will read. One that only seems healthy
  // may be waiting inside CUDA, which no other evidence shows.
  if (!wants_stacks) {
    Snapshot last = watch.look();
    require_something_left(last, pids);
    const JobDiagnosis job = diagnose_for({&last, 1}, pids).job;
    // The job's `run` may have the samples that we were not allowed to take.
    const bool lacks_samples =
        !job.pace.slowdowns.empty() && !job.ranks.front().process->python_stacks_read;
    if (job.verdict == Verdict::healthy && job.idle < last.stall_after && !lacks_samples)
      return last;
  }
  Snapshot closer = watch.look_closely();
  require_something_left(closer, pids);
  return closer;
}

void see_through_kill(Snapshot& snapshot, const std::vector<int>& pids) {
  if (std::ranges::count(snapshot.processes, RunState::gone, &Process::state) == 0) return;
  const Diagnosis diagnosis = diagnose_for({&snapshot, 1}, pids);
  std::vector<const Process*> ranks(diagnosis.job.ranks.size());
  std::ranges::transform(diagnosis.job.ranks, ranks.begin(), &RankProcess::process);
  rewind_to_before_kill(snapshot, ranks);
}

}  // namespace

Diagnosis diagnose_for(std::span<const Snapshot> snapshots, const std::vector<int>& pids) {
  return diagnose(snapshots, [&](const RankProcess& rank) {
    return std::ranges::count(pids, rank.process->pid) > 0;
  });
}

Snapshot watch_job(JobWatch& watch, const std::vector<int>& pids, bool wants_stacks) {
  Snapshot snapshot = look_until_decided(watch, pids, wants_stacks);
  see_through_kill(snapshot, pids);
  if (std::ranges::count(snapshot.processes, RunState::gone, &Process::state) > 0) {
    const JobDiagnosis job = diagnose_for({&snapshot, 1}, pids).job;
    const auto is_gone = [](const RankProcess& rank) {
      return rank.process->state == RunState::gone;
    };
    if (job.verdict == Verdict::unknown && !job.ranks.empty() &&
        std::ranges::all_of(job.ranks, is_gone))
      snapshot.gaps.emplace_back(
          "The ranks ended while they were being read, and nothing shows how.");
  }
  return snapshot;
}

}  // namespace ddpdiag
