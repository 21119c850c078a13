// What counts as progress, and what only looks like it.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// A second thread of each rank has just made a call in a group of its own.
void add_heartbeat(JobBuilder& job, std::int64_t count) {
  job.all().in_group("beat", {0, 1}).all_reduce(count, 70).with([](Process& process) {
    process.trace.starts.back() = {process.trace.starts.back().order, snapshot_time - 0.1, 7};
    process.threads.push_back({.tid = 7, .python = {user_frame(71, "beat")}, .communicates = true});
    process.idle = 0.1;
  });
}

JobBuilder workers_that_poll() {
  JobBuilder job{4};
  job.all().all_reduce(4, 10).sleeping(20);
  return job;
}

}  // namespace

TEST_CASE("a heartbeat does not speak for the training beside it") {
  JobBuilder job{2};
  job.all().train_steps(3);
  job.ranks({0}).train_steps(1).waiting();
  job.ranks({1}).sleeping(50);
  add_heartbeat(job, 1);

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("a rank may wait for as long as the ranks that it waits for work") {
  JobBuilder job{3};
  job.ranks({1, 2}).in_group("pair", {1, 2}).all_reduce(4, 30);
  job.ranks({0}).barrier(40).waiting();
  CHECK(job.diagnosis().verdict == Verdict::stalled);

  job.ranks({1, 2}).with([](Process& process) { process.idle = 0.1; });
  CHECK(job.diagnosis().verdict == Verdict::healthy);
}

TEST_CASE("the calls of a process that a rank started are its progress, but for a heartbeat") {
  const auto verdict_beside = [](std::int64_t count, bool is_awaited) {
    JobBuilder job{2};
    job.ranks({0}).barrier(40).waiting();
    job.ranks({1}).sleeping(50);
    Process engine = JobBuilder{1}.process(0);
    engine.pid = engine.threads.front().tid = 9000;
    engine.parent_pid = job.process(1).pid;
    engine.started_at = 920;
    engine.trace.communicators[0].created_at = 925;
    record_call(engine, 0, all_reduce_of(count), call_site(70));
    engine.trace.starts.back().time = snapshot_time - 0.1;
    engine.idle = 0.1;
    if (is_awaited) job.ranks({1}).sleeping(50, {"read", Resource::pipe, "", {engine.pid}});
    job.snapshot.processes.push_back(engine);
    return job.diagnosis().verdict;
  };
  CHECK(verdict_beside(1, true) == Verdict::healthy);
  CHECK(verdict_beside(1 << 20, false) == Verdict::healthy);
  CHECK(verdict_beside(1, false) == Verdict::stalled);
}

TEST_CASE("ranks without rings that vanished are not known to have been healthy") {
  JobBuilder job{2};
  job.all().all_reduce(4, 10).exited(0).with(
      [](Process& process) { process.trace.source = TraceSource::flight_recorder; });
  CHECK(job.diagnosis().verdict == Verdict::healthy);

  job.all().with([](Process& process) { process.ending = Ending{.time = 990}; });
  CHECK(job.diagnosis().verdict == Verdict::unknown);
}

TEST_CASE("a thread that spins beside an overdue call waits for it, with no native stack") {
  JobBuilder job{2, "nccl"};
  job.ranks({0}).all_reduce(4, 20).queued(1).computing(22);
  job.ranks({1}).sleeping(50);

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(job.root_cause().victims == RankSet{0});
}

TEST_CASE("time in which ddpdiag was suspended is not idle time") {
  JobBuilder job{2};
  job.ranks({0}).barrier(40).waiting();
  job.snapshot.pauses = {{snapshot_time - 30, snapshot_time - 2}};

  CHECK(job.diagnosis().verdict == Verdict::healthy);
  CHECK(job.diagnosis().idle == 2.0);
}

TEST_CASE("workers that all wait at one place may only be idle") {
  JobBuilder job = workers_that_poll();
  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(says(job.root_cause(), "may only be idle"));

  job.snapshot.allow_idle = true;
  CHECK(job.diagnosis().verdict == Verdict::healthy);
}

TEST_CASE("the worker that is somewhere else is the culprit, also where idling is allowed") {
  JobBuilder job = workers_that_poll();
  job.ranks({2}).sleeping(33, {"read", Resource::pipe});
  job.snapshot.allow_idle = true;

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{2});
  CHECK(shows_line(job.root_cause(), 33));
}

TEST_CASE("a rank that hangs after it closed its group is a stall") {
  JobBuilder job{2};
  job.all().barrier(10).with([](Process& process) {
    process.trace.communicators.front().state = CommunicatorState::closed;
  });
  job.ranks({0}).exited(0);
  job.ranks({1}).sleeping(60, {"write", Resource::pipe});

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("work that makes no call is no stall while it is seen to get on") {
  JobBuilder job{2};
  job.all().barrier(10).computing(30).with(
      [](Process& process) { process.threads.front().activity = Activity{.watched = 4}; });
  CHECK(job.diagnosis().verdict == Verdict::stalled);

  job.process(0).threads.front().activity = Activity{.watched = 4, .idle = 0.5};
  CHECK(job.diagnosis().verdict == Verdict::healthy);
}
