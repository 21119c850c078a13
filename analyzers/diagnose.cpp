#include "analyzers/diagnose.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "analyzers/explain/evidence.h"
#include "analyzers/explain/frameworks.h"
#include "analyzers/explain/gpu_waits.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/explain/proof_words.h"
#include "analyzers/explain/unknowns.h"
#include "analyzers/explain/ways_out.h"
#include "analyzers/job/agent.h"
#include "analyzers/progress/schedule.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {
namespace {

using Explain = Explanation (*)(const Situation&);

// Where several fit, the first is the more exact.
constexpr std::array<Explain, 3> of_start_and_forks{fork_after_init, stale_process, rendezvous};
constexpr std::array<Explain, 8> of_divergence{
    rank_exited_into_cleanup, unused_parameters, interleaved_models, thread_race,
    group_creation_mismatch,  uneven_steps,      skipped_collective, collective_mismatch};
constexpr std::array<Explain, 3> of_failure{device_error, rank_killed, rank_exited};
// Different ranks may each hold the job up in a way of their own.
constexpr std::array<Explain, 4> of_laggards{rank_stopped, rank_blocked, rank_busy, rank_absent};
constexpr std::array<Explain, 2> of_no_rank{order_cycle, transport_stall};

Explanation first_of(std::span<const Explain> causes, const Situation& situation) {
  for (const Explain explain : causes) {
    if (Explanation finding = explain(situation)) return finding;
  }
  return std::nullopt;
}

// Calls of different sizes or kinds that returned all the same.
bool gave_wrong_data(const Split& split) {
  const Side& odd = split.odd();
  const Side& usual = split.usual();
  return odd.call != nullptr && usual.call != nullptr &&
         hang_together(*odd.group, odd.call->op, usual.call->op);
}

void add_consequence(std::vector<Finding>& findings, Finding failure) {
  findings.front().evidence.push_back(
      "These calls returned all the same, with wrong data. Later, " + failure.summary);
  failure.fix = "fix the calls above first: this may only follow from their wrong data.";
  findings.push_back(std::move(failure));
}

std::vector<Finding> findings_of_trouble(const Situation& situation) {
  std::vector<Finding> findings;
  const auto add = [&](Explanation finding) {
    if (finding) findings.push_back(std::move(*finding));
    return !findings.empty();
  };
  if (add(first_of(of_start_and_forks, situation))) return findings;
  // A divergence outranks the crashes that it causes, but one that all ranks got past may have
  // nothing to do with this trouble.
  Explanation divergence = first_of(of_divergence, situation);
  const bool got_past =
      situation.split ? !situation.split->unfinished && !situation.is_deadlocked() : false;
  if (divergence && !got_past) {
    add(std::move(divergence));
    return findings;
  }
  if (divergence && gave_wrong_data(*situation.split) && situation.laggards.empty()) {
    add(std::move(divergence));
    if (Explanation failure = first_of(of_failure, situation))
      add_consequence(findings, std::move(*failure));
    return findings;
  }
  // A cycle holds whatever the ranks outside it do.
  if (situation.is_deadlocked() && situation.failures.empty() && !divergence &&
      add(order_cycle(situation)))
    return findings;
  if (!add(first_of(of_failure, situation))) {
    for (const Explain explain : of_laggards) add(explain(situation));
  }
  if (findings.empty() && !divergence) add(first_of(of_no_rank, situation));
  add(std::move(divergence));
  return findings;
}

// A job that moves, or ended well, may still have paired the wrong calls.
std::vector<Finding> findings_of_healthy(const Situation& situation) {
  const auto& split = situation.split;
  const bool mispaired = split && split->seq != 0 && split->odd().call != nullptr &&
                         split->usual().call != nullptr && split->odd().member->has_history();
  Explanation finding = mispaired ? first_of(of_divergence, situation)
                        : split   ? std::nullopt
                                  : collective_mismatch(situation);
  if (!finding) finding = group_with_other_members(situation);
  if (!finding) return {};
  finding->victims = {};
  return {std::move(*finding)};
}

void describe_job(JobDiagnosis& diagnosis, const Job& job) {
  diagnosis.world_size = job.world_size;
  for (const Member& member : job.members) {
    diagnosis.ranks.push_back({member.rank, member.snapshot, member.process});
    if (diagnosis.torch_version.empty()) diagnosis.torch_version = member.process->torch_version;
  }
  for (const Group& group : job.groups) {
    if (diagnosis.backend.find(group.backend) != std::string::npos) continue;
    diagnosis.backend += (diagnosis.backend.empty() ? "" : "+") + group.backend;
  }
  // "tests/test_train.py::test_steps (call)".
  const std::string test = variable_of(*job.members.front().process, "PYTEST_CURRENT_TEST");
  diagnosis.test = test.substr(0, test.rfind(" ("));
}

JobDiagnosis diagnose_job(const Job& job) {
  WaitGraph graph = build_wait_graph(job);
  const Condition condition = condition_of(job, graph);
  const Situation situation{job, std::move(graph), condition};
  JobDiagnosis diagnosis{.verdict = condition.verdict,
                         .idle = condition.idle,
                         .likely_deadlock = condition.likely_deadlock};
  if (condition.verdict == Verdict::deadlock) diagnosis.proof = proof_in_words(situation);
  describe_job(diagnosis, job);
  if (condition.verdict == Verdict::healthy) {
    diagnosis.findings = findings_of_healthy(situation);
  } else if (condition.verdict != Verdict::unknown) {
    diagnosis.findings = findings_of_trouble(situation);
    if (!diagnosis.findings.empty()) {
      add_gpu_waits(diagnosis.findings.front(), situation);
      add_ways_out(diagnosis.findings.front(), situation);
    }
    for (const auto& [ranks, awaited, need] : join_alike(situation.graph.needs)) {
      diagnosis.waits.push_back({ranks, awaited, describe(*need)});
    }
  }
  for (Finding& finding : diagnosis.findings) {
    add_hosts(finding, job);
    use_frameworks_terms(finding, situation);
  }
  diagnosis.unknowns = unknowns_of(situation, diagnosis);
  return diagnosis;
}

// A hang that is still going on is the last thing to have gone wrong.
int gravity(const JobDiagnosis& job) {
  if (job.verdict == Verdict::unknown) return 0;
  if (job.verdict == Verdict::deadlock || job.verdict == Verdict::stalled) return 3;
  return job.verdict == Verdict::healthy && job.findings.empty() ? 1 : 2;
}

std::string why_no_rank(std::span<const Snapshot> snapshots) {
  for (const Snapshot& snapshot : snapshots) {
    if (std::ranges::none_of(snapshot.processes, is_waiting_agent)) continue;
    return fmt::format(
        "torchrun on {} has started no rank: it waits for the other nodes. Check that every node "
        "runs it with the same --nnodes, --rdzv-id and --rdzv-endpoint, and can reach that "
        "address.",
        snapshot.host);
  }
  return "No rank was found: nothing here was seen to use torch.distributed or NCCL. Calls made "
         "through dlsym or ctypes are not seen, and `ddpdiag doctor` checks that the hooks fit "
         "your PyTorch.";
}

void add_gaps(std::vector<std::string>& unknowns, std::span<const Snapshot> snapshots) {
  const std::vector<std::string> silent = silent_host_notes(snapshots);
  unknowns.insert(unknowns.begin(), silent.begin(), silent.end());
  std::set<std::string> told{unknowns.begin(), unknowns.end()};
  for (const Snapshot& snapshot : snapshots) {
    for (const std::string& gap : snapshot.gaps) {
      if (told.insert(gap).second) unknowns.push_back(gap);
    }
  }
}

}  // namespace

Diagnosis diagnose(std::span<const Snapshot> snapshots, const RankFilter& is_wanted) {
  Diagnosis diagnosis;
  std::vector<JobDiagnosis>& jobs = diagnosis.other_jobs;
  for (const Job& job : find_jobs(snapshots)) jobs.push_back(diagnose_job(job));
  if (jobs.empty()) {
    diagnosis.job.unknowns.push_back(why_no_rank(snapshots));
  } else {
    const auto interest = [&](const JobDiagnosis& job) {
      return std::pair{is_wanted && std::ranges::any_of(job.ranks, is_wanted), gravity(job)};
    };
    const auto last_worst = std::ranges::max_element(jobs.rbegin(), jobs.rend(), {}, interest);
    diagnosis.job = std::move(*last_worst);
    jobs.erase(std::next(last_worst).base());
  }
  add_gaps(diagnosis.job.unknowns, snapshots);
  return diagnosis;
}

}  // namespace ddpdiag
