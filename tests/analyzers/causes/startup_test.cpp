// Jobs that never start.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

TEST_CASE("ranks launched together stay one job when they disagree on the master") {
  JobBuilder job{3};
  job.ranks({0, 1}).connecting("node1", 29500, 3);
  job.ranks({2}).connecting("node1", 29501, 3);

  const Finding finding = job.root_cause();

  CHECK(diagnose(job.build()).other_jobs.empty());
  CHECK(finding.cause == Cause::rendezvous);
  CHECK(finding.culprits == RankSet{2});
  CHECK(says(finding, "master node1:29501, world size 3"));
}

TEST_CASE("a world size that is too large names the ranks that are missing") {
  JobBuilder job{2};
  job.all().connecting("node1", 29500, 4);

  CHECK(job.root_cause().cause == Cause::rendezvous);
  CHECK(job.root_cause().culprits == RankSet{2, 3});
}

TEST_CASE("a rank that is given twice is named") {
  JobBuilder job{2};
  job.process(1).trace.communicators.front().group_rank = 0;
  job.all().connecting("node1", 29500, 2);

  CHECK(says(job.root_cause(), "two processes were given rank 0"));
}

TEST_CASE("a master that resolves to loopback on another host is named") {
  JobBuilder job{2};
  job.all().connecting("master", 29500, 2);
  std::vector<Snapshot> hosts{job.snapshot, job.snapshot};
  hosts[0].processes.pop_back();
  hosts[1].processes.erase(hosts[1].processes.begin());
  hosts[1].host = "node2";
  hosts[1].addresses["master"] = {"127.0.1.1"};

  const Finding finding = diagnose(hosts).job.root_cause();

  CHECK(finding.cause == Cause::rendezvous);
  CHECK(finding.culprits == RankSet{1});
  CHECK(says(finding, "On node2, master resolves to 127.0.1.1."));
}

TEST_CASE("a rank that is late for the rendezvous is busy, not missing") {
  JobBuilder job{2};
  job.ranks({0}).connecting("node1", 29500, 2);
  job.process(1).trace = {};
  job.process(1).environment = {{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"MASTER_PORT", "29500"}};

  CHECK(job.root_cause().cause == Cause::rank_busy);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("an older rank that listens on the port is a leftover, not a member") {
  JobBuilder job{2};
  Process old = job.process(0);
  old.pid = 77;
  old.parent_pid = 1;
  old.orphan = true;
  old.started_at = 100;
  old.trace.communicators.front().created_at = 110;
  old.trace.store = Store{"node1", 29500, true, true, 0, 2};
  old.sockets.push_back({.local_port = 29500, .listening = true});
  job.ranks({1}).creating();
  job.ranks({0})
      .connecting("node1", 29500, 2)
      .raised("torch.distributed.DistNetworkError: address already in use", 3);
  job.snapshot.processes.push_back(old);

  CHECK(job.root_cause().cause == Cause::stale_process);
  CHECK(says(job.root_cause(), "`kill 77`"));
}

TEST_CASE("without the shim, a rank that got in through an old store is not that job's") {
  JobBuilder job{2};
  job.ranks({0}).barrier(8).sleeping(9).with([](Process& old) {
    old.started_at = 100;
    old.parent_pid = 1;
    old.trace.starts.front().time = 110;
    old.sockets.push_back({.local_port = 29500, .listening = true});
  });
  job.ranks({1}).barrier(8).waiting();
  job.all().with([](Process& process) {
    process.trace.source = TraceSource::flight_recorder;
    process.trace.store.reset();
    process.environment["MASTER_PORT"] = "29500";
  });

  CHECK(job.root_cause().cause == Cause::stale_process);
}

TEST_CASE(
    "a rank that cannot reach a peer's old address is not blamed for the peer that is missing") {
  JobBuilder job{2};
  job.ranks({0}).creating().raised("RuntimeError: Gloo connectFullMesh failed with [gloo/pair.cc]",
                                   3);
  job.process(0).environment["TORCHELASTIC_RESTART_COUNT"] = "1";
  job.snapshot.processes.pop_back();

  CHECK(job.root_cause().cause == Cause::rendezvous);
  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(says(job.root_cause(), "After a restart"));
}
