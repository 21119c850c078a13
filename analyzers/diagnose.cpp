#include "analyzers/diagnose.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analyzers/blame/lost_ranks.h"
#include "analyzers/blame/ranking.h"
#include "analyzers/causes/causes.h"
#include "analyzers/explain/difference_words.h"
#include "analyzers/explain/ended_sleeper.h"
#include "analyzers/explain/finding_parts.h"
#include "analyzers/explain/frameworks.h"
#include "analyzers/explain/gpu_waits.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/explain/proof_words.h"
#include "analyzers/explain/rank_names.h"
#include "analyzers/explain/unknowns.h"
#include "analyzers/explain/ways_out.h"
#include "analyzers/logs/logged_job.h"
#include "analyzers/machine/origins.h"
#include "analyzers/pace/job_pace.h"
#include "analyzers/progress/parts.h"

namespace ddpdiag {
namespace {

void describe_job(JobDiagnosis& diagnosis, const Job& job) {
  diagnosis.world_size = job.world_size;
  if (std::ranges::all_of(job.members, &Member::helps)) diagnosis.helps = job.members.front().helps;
  for (const Member& member : job.members) {
    diagnosis.ranks.push_back({member.rank, member.snapshot, member.process});
    if (diagnosis.torch_version.empty()) diagnosis.torch_version = member.process->torch_version;
  }
  for (const Group& group : job.groups) {
    diagnosis.lacks_members |= std::ssize(group.members) < group.size;
    if (diagnosis.backend.find(group.backend) != std::string::npos) continue;
    diagnosis.backend += (diagnosis.backend.empty() ? "" : "+") + group.backend;
  }
  // "tests/test_train.py::test_steps (call)".
  const std::string test = variable_of(*job.members.front().process, "PYTEST_CURRENT_TEST");
  diagnosis.test = test.substr(0, test.rfind(" ("));
}

std::vector<Fact> explain_part(const JobFacts& facts, const std::optional<LoggedJob>& log = {}) {
  std::vector<Fact> found = facts_of_causes(facts);
  if (log) add_logged_facts(found, *log);
  std::vector<Fact> told = rank_facts(found, facts);
  if (told.empty()) return told;
  if (log) add_lesser_facts(told.front(), *log);
  if (facts.is_in_trouble() && !told.front().verdict) {
    add_gpu_waits(told.front().finding, facts);
    add_ways_out(told.front().finding, facts);
  }
  for (Fact& fact : told) {
    add_hosts(fact.finding, facts.job);
    add_differences(fact.finding, facts.job);
    if (!fact.verdict) use_frameworks_terms(fact.finding, facts);
    name_ranks(fact.finding, facts.job);
  }
  return told;
}

std::vector<Fact> explain_job(const JobFacts& whole, const std::optional<LoggedJob>& log) {
  const Verdict verdict = whole.condition.verdict;
  std::vector<std::vector<Fact>> parts;
  if (!log && (verdict == Verdict::deadlock || verdict == Verdict::stalled)) {
    for (WaitGraph& part : independent_parts(whole.job, whole.graph))
      parts.push_back(explain_part(JobFacts{whole.job, std::move(part)}));
  }
  std::vector<Fact> told = join_parts(std::move(parts));
  if (told.empty()) told = explain_part(whole, log);
  if (verdict == Verdict::failed) add_ended_sleeper(told, whole);
  return told;
}

// What the ranks' waits show of the job.
void add_condition(JobDiagnosis& diagnosis, const JobFacts& facts) {
  const Condition& condition = facts.condition;
  diagnosis.verdict = condition.verdict;
  diagnosis.idle = condition.idle;
  diagnosis.likely_deadlock = condition.likely_deadlock;
  diagnosis.recoveries = condition.recoveries;
  if (condition.verdict == Verdict::deadlock) diagnosis.proof = proof_in_words(facts);
  if (!facts.is_in_trouble()) return;
  for (const auto& [ranks, awaited, edge] : join_alike(facts.graph.edges))
    diagnosis.waits.push_back({ranks, awaited, describe(*edge)});
}

// `unplaced` are the statements of a log that names no rank.
JobDiagnosis diagnose_job(const Job& job, std::span<const Snapshot> machine_files,
                          bool is_input_damaged, std::span<const Statement> unplaced = {}) {
  const JobFacts facts{job, build_wait_graph(job)};
  const std::optional<LoggedJob> log = log_of(facts, unplaced);
  std::vector<Fact> told = explain_job(facts, log);
  if (is_input_damaged) doubt_blame(told, job);
  add_origins(told, facts, log ? log->statements : unplaced, machine_files);
  const Fact* root = told.empty() ? nullptr : &told.front();

  JobDiagnosis diagnosis;
  for (const Fact& fact : told) diagnosis.findings.push_back(fact.finding);
  if (!job.members.empty()) {
    describe_job(diagnosis, job);
    diagnosis.pace = pace_of(job, facts.is_in_trouble());
    explain_slowdowns(diagnosis, machine_files);
    for (Slowdown& slowdown : diagnosis.pace.slowdowns) {
      if (std::string sentence = difference_sentence(job, slowdown.culprits); !sentence.empty())
        slowdown.evidence.push_back(std::move(sentence));
    }
  }
  if (log && settle_by_log(diagnosis, *log, root)) return diagnosis;
  if (root != nullptr && root->verdict) {
    diagnosis.verdict = *root->verdict;
    for (const RankSet& ranks : {root->finding.culprits, root->finding.victims}) {
      if (!ranks.empty())
        diagnosis.world_size = std::max(diagnosis.world_size, ranks.end()[-1] + 1);
    }
    // The other notes say that the cause may lie with ranks that were not seen.
    if (root->strength >= Strength::recorded || !root->finding.culprits.empty()) return diagnosis;
  } else {
    add_condition(diagnosis, facts);
  }
  if (!job.members.empty())
    std::ranges::move(unknowns_of(facts, diagnosis), std::back_inserter(diagnosis.unknowns));
  return diagnosis;
}

// Adds, in their order among the others, the jobs of logs that name no rank.
void add_jobs_without_ranks(std::vector<JobDiagnosis>& jobs, std::span<const Snapshot> snapshots,
                            std::span<const Snapshot> machine_files) {
  std::vector<JobDiagnosis> all;
  auto next = jobs.begin();
  for (const Snapshot& snapshot : snapshots) {
    if (snapshot.statements.empty() || !snapshot.processes.empty()) continue;
    for (; next != jobs.end() && next->ranks.front().snapshot < &snapshot; ++next)
      all.push_back(std::move(*next));
    all.push_back(diagnose_job(Job{}, machine_files, false, snapshot.statements));
  }
  all.insert(all.end(), std::move_iterator{next}, std::move_iterator{jobs.end()});
  jobs = std::move(all);
}

// A hang that is still going on is the last thing to have gone wrong.
int gravity(const JobDiagnosis& job) {
  if (job.verdict == Verdict::unknown) return 0;
  if (job.hangs()) return job.is_ended_hang() ? 2 : 3;
  return job.verdict == Verdict::healthy && job.findings.empty() ? 1 : 2;
}

const JobDiagnosis* helped_job(const JobDiagnosis& helpers, std::span<const JobDiagnosis> jobs) {
  if (helpers.helps == nullptr) return nullptr;
  const auto found = std::ranges::find_if(jobs, [&](const JobDiagnosis& job) {
    return std::ranges::count(job.ranks, helpers.helps, &RankProcess::process) > 0;
  });
  return found == jobs.end() ? nullptr : &*found;
}

// Helpers are idle between their tasks, and may be slow at one while their ranks train on.
void excuse_helpers(std::vector<JobDiagnosis>& jobs) {
  for (JobDiagnosis& job : jobs) {
    const JobDiagnosis* helped = helped_job(job, jobs);
    if (helped == nullptr || job.verdict != Verdict::stalled || job.likely_deadlock) continue;
    const bool goes_on = helped->idle && helped->idle < job.ranks.front().snapshot->stall_after;
    if (!goes_on && !(job.waits.empty() && helped->world_size >= job.world_size)) continue;
    job.verdict = Verdict::healthy;
    job.findings.clear();
    job.waits.clear();
  }
}

// Helpers lead a report only with trouble that their ranks do not have.
bool yields(const JobDiagnosis& job, std::span<const JobDiagnosis> jobs) {
  const JobDiagnosis* helped = helped_job(job, jobs);
  return helped != nullptr && helped->world_size >= job.world_size &&
         gravity(*helped) >= std::min(gravity(job), 2);
}

void sort_by_start(std::vector<JobDiagnosis>& jobs, std::span<const Snapshot> snapshots) {
  std::map<std::string_view, Seconds> boot_times;
  for (const Snapshot& one : snapshots)
    boot_times.emplace(one.host, static_cast<Seconds>(one.unix_time) - one.taken_at);
  std::ranges::stable_sort(jobs, {}, [&](const JobDiagnosis& job) {
    const RankProcess& first = job.ranks.front();
    return boot_times.at(first.snapshot->host) + first.process->started_at;
  });
}

// The ranks of an ended hang look alive, and must not be mixed with those that replaced them.
std::vector<JobDiagnosis> diagnose_jobs(std::span<const Snapshot> snapshots,
                                        std::span<const Snapshot> machine_files) {
  std::vector<JobDiagnosis> jobs;
  const bool is_damaged = std::ranges::any_of(snapshots, &Snapshot::damaged);
  for (auto first = snapshots.begin(), last = first; first != snapshots.end(); first = last) {
    while (last != snapshots.end() && last->ended_hang == first->ended_hang) ++last;
    for (const Job& job : find_jobs({first, last}))
      jobs.push_back(diagnose_job(job, machine_files, is_damaged));
  }
  excuse_helpers(jobs);
  if (std::ranges::any_of(snapshots, &Snapshot::ended_hang)) sort_by_start(jobs, snapshots);
  return jobs;
}

}  // namespace

Diagnosis diagnose(std::span<const Snapshot> snapshots, const RankFilter& is_wanted) {
  Diagnosis diagnosis;
  const auto machine_files = machine_files_in(snapshots);
  std::vector<JobDiagnosis>& jobs = diagnosis.other_jobs = diagnose_jobs(snapshots, machine_files);
  add_jobs_without_ranks(jobs, snapshots, machine_files);
  if (jobs.empty()) {
    diagnosis.job.unknowns.push_back(why_no_rank(snapshots));
  } else {
    const auto interest = [&](const JobDiagnosis& job) {
      return std::tuple{is_wanted && std::ranges::any_of(job.ranks, is_wanted), !job.is_aside,
                        yields(job, jobs) ? -1 : gravity(job),
                        !job.ranks.empty() || !job.findings.empty()};
    };
    const auto last_worst = std::ranges::max_element(jobs.rbegin(), jobs.rend(), {}, interest);
    diagnosis.job = std::move(*last_worst);
    jobs.erase(std::next(last_worst).base());
  }
  // The trouble may have been in what was lost.
  if (diagnosis.job.verdict == Verdict::healthy &&
      std::ranges::any_of(snapshots, &Snapshot::damaged))
    diagnosis.job.verdict = Verdict::unknown;
  add_machine_files(diagnosis.job, snapshots);
  add_gaps_of_hosts(diagnosis.job.unknowns, snapshots);
  return diagnosis;
}

}  // namespace ddpdiag
