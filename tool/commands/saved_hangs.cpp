#include "tool/commands/saved_hangs.h"

#include <algorithm>
#include <utility>

#include "analyzers/diagnose.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {
namespace {

// The first ranks of the jobs that count as healthy, though they had stood still for a moment.
std::vector<const Process*> resting_jobs(const Diagnosis& diagnosis) {
  std::vector<const Process*> firsts;
  const auto add = [&](const JobDiagnosis& job) {
    if (job.verdict == Verdict::healthy && job.idle >= proof_after && !job.ranks.empty())
      firsts.push_back(job.ranks.front().process);
  };
  add(diagnosis.job);
  std::ranges::for_each(diagnosis.other_jobs, add);
  return firsts;
}

// For a bundle without a verdict. `run` saves ranks that are alive and wait only for a hang. The
// first release stored neither its command nor counts of threads, so there the waits must tell.
bool was_saved_as_hang(const JobDiagnosis& job) {
  const Snapshot& snapshot = *job.ranks.front().snapshot;
  if (!snapshot.command.empty()) return job.likely_deadlock || !job.waits.empty();
  return job.likely_deadlock &&
         std::ranges::none_of(snapshot.processes, [](auto& one) { return one.thread_count > 0; });
}

}  // namespace

Diagnosis diagnose_saved(std::span<Snapshot> snapshots, std::span<const std::string> verdicts) {
  Diagnosis plain = diagnose(snapshots);
  const std::vector<const Process*> resting = resting_jobs(plain);
  const auto was = [&](std::string_view verdict) {
    return std::ranges::count(verdicts, verdict) > 0;
  };
  const bool is_stated = was("deadlock") || was("stalled");
  if (plain.job.hangs() || resting.empty() || !(is_stated || was(""))) return plain;

  std::vector<Seconds> stall_times;
  for (Snapshot& snapshot : snapshots)
    stall_times.push_back(std::exchange(snapshot.stall_after, proof_after));
  const JobDiagnosis hang = diagnose(snapshots).job;
  if (hang.hangs() && !hang.ranks.empty() &&
      std::ranges::count(resting, hang.ranks.front().process) > 0 &&
      (is_stated || was_saved_as_hang(hang))) {
    snapshots.front().gaps.emplace_back(
        "An earlier ddpdiag saved this as a hang. Today's proof needs more than it recorded, so "
        "the job counts as stalled, however short the wait.");
    return diagnose(snapshots);
  }
  for (std::size_t index = 0; index < snapshots.size(); ++index)
    snapshots[index].stall_after = stall_times[index];
  return plain;
}

}  // namespace ddpdiag
