// What proves a deadlock, and what only looks like one.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

JobBuilder crossed_groups() {
  JobBuilder job{2};
  job.all().in_group("1", {0, 1});
  job.ranks({0}).all_reduce(4, 20).waiting();
  job.ranks({1}).in_group("1").barrier(30).waiting();
  return job;
}

}  // namespace

TEST_CASE("ranks that wait in each other's groups are deadlocked") {
  const JobBuilder job = crossed_groups();

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(job.root_cause().cause == Cause::order_cycle);
  CHECK(job.root_cause().summary == "rank 0 waits for rank 1, which waits for rank 0.");
}

TEST_CASE("a cycle is only a stall while something could still break it") {
  JobBuilder job = crossed_groups();
  SUBCASE("another thread in the user's code") {
    job.process(0).threads.push_back({.tid = 7, .python = {user_frame(12, "save")}});
  }
  SUBCASE("stacks that could not be read") { job.process(0).python_stacks_read = false; }
  SUBCASE("a wait with its own timeout") {
    Thread& main = job.process(0).threads.front();
    Wait wait = main.wait.value_or(Wait{});
    wait.timed = true;
    main.wait = wait;
  }

  CHECK(job.diagnosis().verdict == Verdict::stalled);
}

TEST_CASE("a library's helper thread does not keep a cycle open") {
  JobBuilder job = crossed_groups();
  job.process(0).threads.push_back(
      {.tid = 7, .python = {library_frame("multiprocessing/queues.py", "_feed")}});

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
}

TEST_CASE("nothing is proven before the job has been idle") {
  JobBuilder job = crossed_groups();
  job.process(1).idle = 0.2;

  CHECK(job.diagnosis().verdict == Verdict::healthy);
}

TEST_CASE("both ranks receiving first is a cycle, even after earlier transfers") {
  JobBuilder job{2};
  job.ranks({0}).send(1, 10).queued(1).recv(1, 20).waiting();
  job.ranks({1}).recv(0, 12).recv(0, 20).waiting();
  // Gloo shows that a send has finished only when it is waited for.
  job.process(0).trace.communicators.front().transfers.edit().front().launch = {};

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

TEST_CASE("calls that every rank has made can deadlock through the order of a stream") {
  JobBuilder job{3, "nccl"};
  job.all().in_group("1", {0, 1, 2});
  job.ranks({0, 1}).all_reduce(4, 20).in_group("1").all_reduce(4, 21);
  job.ranks({2}).in_group("1").all_reduce(4, 21).in_group("0").all_reduce(4, 20);
  job.all().queued(2).waiting_for_stream(22);

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(job.root_cause().cause == Cause::order_cycle);
  CHECK(job.root_cause().culprits == RankSet{2});
}

TEST_CASE("an outstanding asynchronous call is not a wait") {
  JobBuilder job{2, "nccl"};
  job.ranks({0}).all_reduce(4, 20).queued(1);

  CHECK(job.diagnosis().verdict == Verdict::healthy);
}

TEST_CASE("a background thread that listens is no stall") {
  JobBuilder job{2};
  job.ranks({0}).recv(1, 20).waiting();
  Thread listener = job.process(0).threads.front();
  listener.tid = 7;
  job.ranks({0}).computing(40);
  job.process(0).threads.push_back(listener);

  CHECK(job.diagnosis().verdict == Verdict::healthy);
}

TEST_CASE("a chain through tensor and data parallel groups ends at one rank") {
  JobBuilder job{4};
  job.ranks({0, 1}).in_group("tp0", {0, 1});
  job.ranks({2, 3}).in_group("tp1", {2, 3}).all_reduce(8, 40);
  job.ranks({0, 2}).in_group("dp0", {0, 2});
  job.ranks({1, 3}).in_group("dp1", {1, 3});
  job.ranks({0}).in_group("tp0").all_reduce(8, 40).waiting();
  job.ranks({2}).in_group("dp0").all_reduce(99, 50).waiting();
  job.ranks({3}).in_group("dp1").all_reduce(99, 50).waiting();

  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(job.root_cause().victims == RankSet{0, 2, 3});
}

TEST_CASE("a stage that sent too few microbatches is told from a wrong order") {
  JobBuilder job{2};
  job.ranks({0}).send(1, 20).send(1, 20).barrier(22).waiting();
  job.ranks({1}).recv(0, 19).recv(0, 19).recv(0, 19).waiting();

  CHECK(says(job.root_cause(), "recv #3 of rank 1 with rank 0, which went on to train.py:22"));
  CHECK(says(job.root_cause(), "same number of microbatches"));
}
