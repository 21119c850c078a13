// Sorting processes into ranks and jobs, with and without the shim.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

void append(JobBuilder& to, const JobBuilder& later, Seconds start) {
  for (Process process : later.snapshot.processes) {
    process.pid += 200;
    process.threads.front().tid = process.pid;
    process.started_at = start;
    to.snapshot.processes.push_back(process);
  }
}

void without_shim(Process& process) {
  process.trace.source = TraceSource::flight_recorder;
  process.trace.store.reset();
  process.trace.models.clear();
  process.threads.front().wait.reset();
  for (Communicator& communicator : process.trace.communicators) {
    communicator.site_counts.clear();
    for (Call& call : communicator.collectives.edit()) call.model = static_cast<int>(call.step = 0);
  }
}

}  // namespace

TEST_CASE("a command with no rank is never healthy") {
  const Snapshot snapshot{.processes = {Process{.pid = 5, .command = {"sleep"}}}};

  CHECK(diagnose({&snapshot, 1}).job.verdict == Verdict::unknown);
}

TEST_CASE("jobs that follow each other on one port are kept apart, and the last wrong one leads") {
  JobBuilder first{2};
  first.ranks({0}).train_steps(3).lost_connection(921);
  first.ranks({1}).train_steps(2).killed(9, 920);
  JobBuilder second{2};
  second.all().train_steps(5, 61, 1, 77).exited(0);
  append(first, second, 930);

  const Diagnosis diagnosis = diagnose(first.build());

  CHECK(diagnosis.job.root_cause().cause == Cause::rank_killed);
  REQUIRE(diagnosis.other_jobs.size() == 1);
  CHECK(diagnosis.other_jobs.front().verdict == Verdict::healthy);
  CHECK(diagnosis.other_jobs.front().findings.empty());
}

TEST_CASE("jobs side by side under one parent are told apart by their ports") {
  JobBuilder first{2};
  first.all().train_steps(3);
  JobBuilder second{2};
  second.all().train_steps(5, 61, 1, 77).with([](Process& process) {
    process.trace.store = Store{"node1", 1234, false, true};
  });
  append(first, second, 900);

  const Diagnosis diagnosis = diagnose(first.build());

  CHECK(diagnosis.other_jobs.size() == 1);
  CHECK(diagnosis.job.findings.empty());
}

TEST_CASE("a launcher and a worker have a rank's environment, and are no ranks") {
  JobBuilder job{2};
  job.all().train_steps(1).with([](Process& process) {
    process.environment = {{"RANK", std::to_string(process.pid - 100)}, {"WORLD_SIZE", "2"}};
  });
  job.add_worker(1, 50, {}, {}).environment = job.process(1).environment;
  job.snapshot.processes.push_back({.pid = 50,
                                    .environment = {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}},
                                    .python_version = "3.12.1"});

  const Diagnosis diagnosis = diagnose(job.build());

  CHECK(diagnosis.job.ranks.size() == 2);
  CHECK(diagnosis.other_jobs.empty());
}

TEST_CASE("PyTorch's recorder and the stacks prove a deadlock without the shim") {
  JobBuilder job{3};
  job.ranks({0, 1}).train_steps(8).waiting();
  job.ranks({2}).train_steps(7).barrier(70).waiting();
  job.all().with(without_shim);

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(job.root_cause().culprits == RankSet{2});
  CHECK(job.diagnosis().unknowns.front().find("unused-parameters") != std::string::npos);
}

TEST_CASE("stacks alone name the rank, and prove nothing") {
  JobBuilder job{3};
  job.ranks({0, 1}).train_steps(8).waiting();
  job.ranks({2}).train_steps(7).barrier(70).waiting();
  job.all().with(without_shim).with([](Process& process) {
    process.trace.source = TraceSource::none;
    process.trace.communicators.front().collectives.clear();
    process.trace.communicators.front().collective_count = 0;
  });

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{2});
  CHECK(says(job.root_cause(), "Only stacks were seen"));
}

TEST_CASE("a rank in the wait() of a work is waiting for other ranks, not for a lock") {
  JobBuilder job{3};
  job.all().all_reduce(4, 10);
  const auto rank_2_waits_in = [&](const char* function) {
    job.all().with(without_shim);
    Thread& thread = job.process(2).threads.front();
    thread.python = {user_frame(20)};
    thread.native = {{.function = function, .native = true}, user_frame(20)};
    return job.root_cause();
  };

  SUBCASE("of a transfer, whose peer is unknown") {
    job.ranks({0, 1}).barrier(22).waiting();
    const Finding finding = rank_2_waits_in("c10d::ProcessGroupGloo::RecvWork::wait");
    CHECK(finding.cause == Cause::order_cycle);
    CHECK(finding.culprits.empty());
    CHECK(says(finding, "recv from an unknown rank"));
    CHECK(shows_line(finding, 20));
  }
  SUBCASE("of a collective that one rank has not made") {
    job.ranks({0, 2}).all_reduce(4, 19).waiting();
    job.ranks({1}).sleeping(15);
    CHECK(rank_2_waits_in("c10d::Work::wait").victims == RankSet{0, 2});
  }
}

TEST_CASE("a rank that waits for a store key is not accused without the shim") {
  JobBuilder job{3};
  job.all().all_reduce(4, 10);
  job.ranks({0}).sleeping(15);
  job.ranks({1}).sleeping(17).with([](Process& process) {
    process.threads.front().native = {{.function = "c10d::TCPStore::doWait", .native = true}};
  });
  job.ranks({2}).barrier(19).waiting();
  job.all().with(without_shim);

  CHECK(job.root_cause().culprits == RankSet{0});
  CHECK(job.root_cause().victims == RankSet{1, 2});
  CHECK(says(job.root_cause(), "a store key"));
}
