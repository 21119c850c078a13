// Over random programs with threads, and random clusters: a deadlock is claimed only where there is
// one.

#include <algorithm>

#include "analyzers/progress/proof_check.h"
#include "tests/analyzers/property/cluster_runtime.h"
#include "tests/analyzers/property/threaded_runtime.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

constexpr int threaded_programs = 300;

bool shows_deadlock(const JobBuilder& job) {
  const Diagnosis diagnosis = diagnose(job.build());
  return diagnosis.job.verdict == Verdict::deadlock ||
         std::ranges::count(diagnosis.other_jobs, Verdict::deadlock, &JobDiagnosis::verdict) > 0;
}

void lose_some_evidence(JobBuilder& job, Random& random) {
  auto& processes = job.snapshot.processes;
  const auto index_in = [&](const auto& list) {
    return pick(random, 0, static_cast<int>(list.size()) - 1);
  };
  const auto process = processes.begin() + index_in(processes);
  if (process->threads.empty()) return;
  const auto thread = process->threads.begin() + index_in(process->threads);
  switch (pick(random, 0, 6)) {
    case 0:
      thread->python.clear();
      thread->entry.reset();
      break;
    case 1:
      process->python_stacks_read = false;
      for (Thread& one : process->threads) one.python.clear();
      break;
    case 2:
      thread->system_call.reset();
      break;
    case 3:
      thread->wait.reset();
      break;
    case 4:
      process->threads.erase(thread);
      break;
    case 5:
      process->trace = {};
      for (Thread& one : process->threads) one.wait.reset();
      break;
    default:
      if (processes.size() > 1) processes.erase(process);
  }
}

std::vector<JobDiagnosis> all_jobs(std::span<const Snapshot> snapshots) {
  Diagnosis diagnosis = diagnose(snapshots);
  diagnosis.other_jobs.push_back(std::move(diagnosis.job));
  return std::move(diagnosis.other_jobs);
}

// Returns whether a deadlock is claimed.
bool check_cluster(const ClusterRuntime& runtime) {
  const std::vector<Snapshot> hosts = runtime.snapshots();
  bool is_accused = false;
  for (const JobDiagnosis& job : all_jobs(hosts)) {
    if (job.verdict != Verdict::deadlock) continue;
    is_accused = true;
    REQUIRE(proof_holds(job, hosts));
    for (const RankProcess& rank : job.ranks) {
      REQUIRE(ClusterRuntime::job_of(*rank.process) ==
              ClusterRuntime::job_of(*job.ranks[0].process));
    }
  }
  return is_accused;
}

}  // namespace

TEST_CASE("property: a program with helper threads is a deadlock only if it never finishes") {
  int finished = 0;
  int hung = 0;
  int proven = 0;
  for (int seed = 0; seed < threaded_programs; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ThreadedRuntime runtime{random};
    bool was_accused = false;
    while (runtime.step()) was_accused |= shows_deadlock(runtime.snapshot());
    if (runtime.has_finished()) {
      REQUIRE_FALSE(was_accused);
      ++finished;
      continue;
    }
    const JobBuilder job = runtime.snapshot();
    const JobDiagnosis diagnosis = job.diagnosis();
    REQUIRE(diagnosis.verdict != Verdict::healthy);
    REQUIRE(proof_holds(diagnosis, job.build()) == (diagnosis.verdict == Verdict::deadlock));
    ++hung;
    proven += diagnosis.verdict == Verdict::deadlock ? 1 : 0;
  }
  CHECK(finished > threaded_programs / 2);
  CHECK(hung > threaded_programs / 20);
  CHECK(proven > hung * 3 / 4);
}

TEST_CASE("property: taking evidence away never makes a deadlock") {
  for (int seed = 0; seed < threaded_programs; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ThreadedRuntime runtime{random};
    while (runtime.step()) {
      JobBuilder job = runtime.snapshot();
      if (job.diagnosis().verdict != Verdict::stalled) continue;
      for (int loss = 0; loss < 3; ++loss) {
        lose_some_evidence(job, random);
        REQUIRE_FALSE(shows_deadlock(job));
      }
    }
  }
}

TEST_CASE(
    "property: whoever is who in a cluster, a deadlock is claimed only if it never finishes") {
  constexpr int clusters = 120;
  int finished = 0;
  int hung = 0;
  int proven = 0;
  for (int seed = 0; seed < clusters; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ClusterRuntime runtime{random};
    bool was_accused = false;
    for (int step = 0; runtime.step(); ++step)
      was_accused |= step % 3 == 0 && check_cluster(runtime);
    if (!runtime.has_finished()) {
      ++hung;
      proven += check_cluster(runtime) ? 1 : 0;
      continue;
    }
    ++finished;
    REQUIRE_FALSE(was_accused);
    const std::vector<Snapshot> hosts = runtime.snapshots();
    for (const JobDiagnosis& job : all_jobs(hosts)) {
      REQUIRE(job.verdict == Verdict::healthy);
      REQUIRE(job.findings.empty());
    }
  }
  CHECK(finished > clusters / 2);
  CHECK(hung > clusters / 10);
  CHECK(proven > hung / 2);
}
