#include "tool/report/attempts.h"

#include <algorithm>
#include <cstdlib>

#include "analyzers/job/job.h"
#include "tool/bundle/secret_patterns.h"
#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

bool ended_well(const JobDiagnosis& job) {
  return job.verdict == Verdict::healthy && job.findings.empty() &&
         std::ranges::all_of(job.ranks, [](const RankProcess& rank) {
           return rank.process->ending && rank.process->ending->exit_code == 0;
         });
}

// A restart by torchrun, a test that was run again, or a command that was repeated word for word.
bool is_same_work(const Process& earlier, const Process& later) {
  const auto is_same = [&](const char* name) {
    return variable_of(earlier, name) == variable_of(later, name);
  };
  if (earlier.command != later.command || !is_same("PYTEST_CURRENT_TEST")) return false;
  if (!variable_of(earlier, "TORCHELASTIC_RUN_ID").empty() &&
      earlier.parent_pid == later.parent_pid)
    return true;
  // Ranks that one program starts by itself all have its command, whatever they do.
  return !variable_of(earlier, "PYTEST_CURRENT_TEST").empty() ||
         (earlier.parent_pid != later.parent_pid &&
          std::ranges::none_of(earlier.command, is_masked));
}

// Only one host's clock tells which came first.
bool repeats(const JobDiagnosis& later, const JobDiagnosis& earlier) {
  const RankProcess& first = earlier.ranks.front();
  const auto neighbour = std::ranges::find_if(later.ranks, [&](const RankProcess& rank) {
    return rank.snapshot->host == first.snapshot->host;
  });
  const Seconds end =
      first.process->ending ? first.process->ending->time : first.snapshot->taken_at;
  return neighbour != later.ranks.end() && neighbour->process->started_at > end &&
         is_same_work(*first.process, *neighbour->process);
}

}  // namespace

bool was_ended(const JobDiagnosis& job) { return went_wrong(job) && job.is_ended_hang(); }

bool has_recovered(const Diagnosis& diagnosis, const JobDiagnosis& job) {
  return went_wrong(job) && !job.ranks.empty() &&
         std::ranges::any_of(all_jobs(diagnosis), [&](const JobDiagnosis* other) {
           return ended_well(*other) && repeats(*other, job);
         });
}

std::string aftermath_of(const Diagnosis& diagnosis, const JobDiagnosis& job) {
  const bool recovered = has_recovered(diagnosis, job);
  if (!was_ended(job)) return recovered ? "A later attempt recovered." : "";
  return recovered ? "ddpdiag ended its ranks, and a later attempt recovered."
                   : "ddpdiag ended its ranks.";
}

}  // namespace ddpdiag
