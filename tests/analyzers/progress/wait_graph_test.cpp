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
  job.process(0).threads.push_back({.tid = 7,
                                    .python = {library_frame("multiprocessing/queues.py", "_feed"),
                                               library_frame("threading.py", "_bootstrap")}});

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

TEST_CASE("a short first stage is the only culprit when the later ones agree") {
  JobBuilder job{4};
  job.ranks({0}).send(1, 20).barrier(22).waiting();
  job.ranks({1}).recv(0, 19).send(2, 20).recv(0, 19).waiting();
  job.ranks({2}).recv(1, 19).send(3, 20).recv(1, 19).waiting();
  job.ranks({3}).recv(2, 19).recv(2, 19).waiting();

  CHECK(job.root_cause().culprits == RankSet{0});
}

TEST_CASE("the stages behind one that receives once too often are not accused") {
  JobBuilder job{4};
  job.ranks({0}).send(1, 20).barrier(22).waiting();
  job.ranks({1}).recv(0, 19).recv(0, 19).waiting();
  job.ranks({2}).recv(1, 19).waiting();
  job.ranks({3}).recv(2, 19).waiting();

  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

namespace {

// One batch: to the next rank of four, and from the one before.
Ranks shift(JobBuilder& job, Rank rank) {
  return job.ranks({rank})
      .call({.kind = OpKind::send, .peer = (rank + 1) % 4}, call_site(16, "isend"))
      .call({.kind = OpKind::recv, .peer = (rank + 3) % 4}, call_site(16, "irecv"));
}

// Rank 1 has not made its part of the second shift, which only rank 3 gets past.
JobBuilder ring_without_rank_1() {
  JobBuilder job{4, "nccl"};
  for (const Rank rank : {0, 1, 2, 3}) shift(job, rank).all_reduce(2, 26);
  for (const Rank rank : {0, 2}) {
    shift(job, rank).queued(2).waiting_for_stream(20).with([](Process& process) {
      auto& transfers = process.trace.communicators.front().transfers.edit();
      transfers[2].launch = transfers[3].launch;
    });
  }
  shift(job, 3).all_reduce(2, 26).waiting();
  return job;
}

void see_through_recorder(JobBuilder& job, bool wrapped) {
  job.all().with([&](Process& process) {
    process.trace.source = TraceSource::flight_recorder;
    Communicator& world = process.trace.communicators.front();
    if (wrapped) world.channels = {};
    for (Call& call : world.transfers.edit()) {
      call.launch = {};
      if (wrapped) call.seq = 0;
    }
    if (auto& wait = process.threads.front().wait; wait && wait->kind == WaitKind::device)
      wait->calls = {world.transfers.at(2).order, world.transfers.at(3).order};
  });
}

}  // namespace

TEST_CASE("a transfer that is unfinished only because of its batch closes no cycle") {
  JobBuilder job = ring_without_rank_1();
  job.ranks({1}).sleeping(24);
  SUBCASE("with the shim") {}
  SUBCASE("with a recorder") { see_through_recorder(job, false); }
  SUBCASE("with a recorder that has wrapped") { see_through_recorder(job, true); }

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::rank_blocked);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("a rank that skips an exchange is named, and not its neighbours") {
  JobBuilder job = ring_without_rank_1();
  job.ranks({1}).all_reduce(2, 26).waiting();
  RankSet culprits{1};
  SUBCASE("with the shim") {}
  SUBCASE("with a recorder") { see_through_recorder(job, false); }
  SUBCASE("a recorder that has wrapped cannot tell it from rank 3") {
    see_through_recorder(job, true);
    culprits = {};
  }

  CHECK(job.root_cause().cause == Cause::order_cycle);
  CHECK(job.root_cause().culprits == culprits);
}

TEST_CASE("without counts, queued transfers are paired in turn") {
  JobBuilder job{2, "nccl"};
  job.ranks({0}).send(1, 20, 8).send(1, 20, 64).queued(2);
  job.ranks({1}).recv(0, 22, 8).recv(0, 22, 64).queued(2);
  see_through_recorder(job, true);
  job.all().waiting();

  CHECK(job.root_cause().cause == Cause::transport_stall);
}

TEST_CASE("a send and a receive at one line are not different operations") {
  JobBuilder job{2};
  job.ranks({0}).send(1, 20).waiting();
  job.ranks({1}).recv(0, 20).waiting().with([](Process& process) {
    Communicator& world = process.trace.communicators.front();
    world.transfers.edit().front().tag = world.channels.edit().front().tag = 7;
  });

  CHECK(job.root_cause().cause == Cause::order_cycle);
  CHECK(says(job.root_cause(), "peers and tags match"));
}

TEST_CASE("a transfer's place in its channel is not taken for a count of collectives") {
  JobBuilder job{2, "nccl"};
  job.ranks({0}).send(1, 20, 64).queued(1).waiting_for_stream(21);
  job.ranks({1}).recv(0, 22, 8).queued(1).waiting_for_stream(23);

  CHECK(says(job.root_cause(), "behind this call on its stream."));
}

TEST_CASE("a barrier that loads its first kernel waits behind its rank's unmatched call") {
  JobBuilder job{2, "nccl"};
  job.all().all_reduce(1, 17).all_reduce(1, 17);
  job.ranks({1}).all_reduce(1, 16);
  for (int step = 0; step < 5; ++step) job.all().all_reduce(1, 17);
  job.ranks({1}).queued(1);
  job.all().in_group("1", {0, 1}).barrier(18).waiting().with([](Process& process) {
    process.threads[0].wait->entering = true;
  });
  job.process(1).threads[0].native = {{"/lib/libcudart.so.13", 0, "cudaLaunchKernel", true}};

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(job.root_cause().culprits == RankSet{1});
}
