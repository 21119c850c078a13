#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// Moves the last rank to node2, whose clock is `ahead`.
std::vector<Snapshot> on_two_hosts(const JobBuilder& job, Seconds ahead = 0) {
  std::vector<Snapshot> hosts{job.snapshot, job.snapshot};
  hosts[0].processes.pop_back();
  hosts[1].host = "node2";
  hosts[1].taken_at += ahead;
  hosts[1].processes = {job.snapshot.processes.back()};
  Process& moved = hosts[1].processes[0];
  moved.started_at += ahead;
  for (CallStart& start : moved.trace.starts) start.time += ahead;
  if (auto& wait = moved.threads[0].wait) wait->since += ahead;
  if (moved.ending) moved.ending->time += ahead;
  return hosts;
}

}  // namespace

TEST_CASE("the rank that failed first is named with its host, whatever the clocks say") {
  JobBuilder job{3};
  job.ranks({0, 1}).train_steps(8).lost_connection();
  job.ranks({2}).train_steps(7).raised("KeyError: 'x'", 20);

  for (const Seconds ahead : {-800.0, 0.0, 1e6}) {
    const std::vector<Snapshot> hosts = on_two_hosts(job, ahead);
    const Finding finding = diagnose(hosts).job.root_cause();
    CHECK(finding.culprits == RankSet{2});
    CHECK(finding.hosts == std::vector<std::string>{"node2"});
    CHECK(says(finding, "as process 102 on node2"));
  }
}

TEST_CASE("a host that gives no answer is no finding while the job moves") {
  JobBuilder job{3};
  job.all().train_steps(8).with([](Process& process) { process.idle = 0; });
  std::vector<Snapshot> hosts = on_two_hosts(job);
  hosts[1] = {"node2", "it did not answer"};

  const JobDiagnosis found = diagnose(hosts).job;
  CHECK(found.verdict == Verdict::healthy);
  CHECK(found.findings.empty());
  CHECK(found.unknowns.at(0) == "Nothing was seen of node2: it did not answer.");
}
