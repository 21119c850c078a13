// One rank holds the others up: it is busy, blocked, stopped, dead, or waits for a forked child.
#include "analyzers/program/traceback.h"
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

JobBuilder waiting_for_rank_1(const std::string& backend = "gloo") {
  JobBuilder job{3, backend};
  job.ranks({0, 2}).train_steps(6).waiting();
  job.ranks({1}).train_steps(5);
  return job;
}

const SystemCall private_lock{"futex", Resource::private_lock};

}  // namespace

TEST_CASE("a computing rank is a stall, and only after --stall") {
  JobBuilder job = waiting_for_rank_1();
  job.ranks({1}).computing(33);

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::rank_busy);
  CHECK(job.root_cause().locations.front().line == 33);

  job.snapshot.stall_after = 60;
  CHECK(job.diagnosis().verdict == Verdict::healthy);
  CHECK(job.diagnosis().findings.empty());
}

TEST_CASE("ranks that all compute are no stall, and ranks that all sleep are one") {
  JobBuilder job{2};
  job.all().train_steps(3).computing(33);
  CHECK(job.diagnosis().verdict == Verdict::healthy);

  job.all().sleeping(34);
  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

TEST_CASE("a wait is followed into the DataLoader worker, whose fork is not blamed") {
  JobBuilder job = waiting_for_rank_1();
  job.add_worker(1, 50, {user_frame(21, "__getitem__")}, {"openat", Resource::file, "/data/shard"});

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::rank_blocked);
  CHECK(finding.culprits == RankSet{1});
  CHECK(finding.locations.front().line == 21);
  CHECK(says(finding, "opening /data/shard"));
}

TEST_CASE("a file lock is followed to the rank that holds it") {
  JobBuilder job = waiting_for_rank_1();
  job.ranks({1}).sleeping(44,
                          {"flock", Resource::file_lock, "/tmp/cache.lock", {job.process(0).pid}});

  CHECK(job.root_cause().cause == Cause::rank_blocked);
  CHECK(says(job.root_cause(), "the lock on /tmp/cache.lock"));
  CHECK(says(job.root_cause(), "rank 0"));
}

TEST_CASE("a forked worker on a lock that none of its threads can release inherited it") {
  JobBuilder job = waiting_for_rank_1();
  Process& worker = job.add_worker(1, 50, {user_frame(21, "__getitem__")}, private_lock);
  CHECK(job.root_cause().cause == Cause::fork_after_init);
  CHECK(says(job.root_cause(), "forked process 1101 at train.py:50, after Gloo had started"));

  worker.threads.push_back({.tid = 9, .python = {user_frame(12, "prefetch")}});
  CHECK(job.root_cause().cause == Cause::rank_blocked);
}

TEST_CASE("workers that call a collective are a hang, though no rank waits for another") {
  JobBuilder job{2};
  job.all().train_steps(3);
  for (const Rank rank : {0, 1}) job.add_worker(rank, 50, call_site(21, "barrier"), private_lock);

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::fork_after_init);
  CHECK(job.root_cause().locations.front().line == 21);
}

TEST_CASE("a stopped rank is named even when it stopped inside the call") {
  JobBuilder job{3};
  job.all().train_steps(6).waiting();
  job.process(2).state = RunState::stopped;

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::rank_stopped);
  CHECK(job.root_cause().culprits == RankSet{2});
}

TEST_CASE(
    "the rank that raised is named, though its victims ended first and the launcher blames one") {
  JobBuilder job{3};
  job.ranks({0, 1}).train_steps(6).lost_connection(990);
  job.ranks({2}).train_steps(5).raised("KeyError: 'Dog'", 30, 991);
  job.snapshot.processes.push_back(
      {.pid = 50,
       .printed = read_printed(
           "Root Cause (first observed failure):\n[0]:\n  rank      : 0 (local_rank: 0)\n")});

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::rank_exited);
  CHECK(finding.culprits == RankSet{2});
  CHECK(finding.locations.front().line == 30);
  CHECK(says(finding, "names rank 0 as the root cause, but it is a victim"));
}

TEST_CASE("a collective in the clean-up after an exception is blamed on the exception") {
  JobBuilder job = waiting_for_rank_1();
  job.source(77, {"try:", "    train()", "finally:", "    dist.barrier()"});
  job.ranks({1}).barrier(80).waiting();
  job.process(1).threads.front().exception =
      PythonException{"ValueError", "bad batch", {user_frame(30)}};

  CHECK(job.root_cause().cause == Cause::rank_exited);
  CHECK(job.root_cause().locations.front().line == 30);
}

TEST_CASE("the OOM killer is named only with evidence, and the launcher's victims never") {
  JobBuilder job = waiting_for_rank_1();
  job.ranks({1}).killed(9, 990);
  job.ranks({0, 2}).killed(15, 992).with([](Process& process) {
    process.sent_signal = SentSignal{15, 50, 991};
  });
  CHECK(job.root_cause().cause == Cause::rank_killed);
  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(job.root_cause().summary == "rank 1 died of SIGKILL.");

  SUBCASE("the cgroup") { job.process(1).oom_kills = 1; }
  SUBCASE("the kernel's log") {
    job.snapshot.kernel_log = {"Out of memory: Killed process 101 (python)"};
  }
  CHECK(says(job.root_cause(), "the OOM killer ended it"));
}

TEST_CASE("ranks that an interrupt ended are no failure") {
  JobBuilder job = waiting_for_rank_1();
  job.all().killed(2);
  job.snapshot.interrupted = true;

  CHECK(job.diagnosis().verdict == Verdict::healthy);
  CHECK(job.diagnosis().findings.empty());
}

TEST_CASE("a CUDA error explains the rank that it stopped") {
  JobBuilder job = waiting_for_rank_1("nccl");
  job.ranks({1}).raised("torch.AcceleratorError: CUDA error", 30);
  job.process(1).trace.device_error =
      Incident{"cudaStreamSynchronize", 700, "an illegal memory access", 0, 999};
  job.process(1).gpu = "0000:1b:00";
  job.snapshot.kernel_log = {"NVRM: Xid (PCI:0000:1b:00): 31"};

  CHECK(job.root_cause().cause == Cause::device_error);
  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(says(job.root_cause(), "Xid"));
}

TEST_CASE("a call that all have joined accuses nobody") {
  JobBuilder job{2};
  job.all().train_steps(6).waiting();
  job.process(0).sockets.push_back(
      {.peer_address = "10.0.0.2", .peer_port = 40000, .unsent_bytes = 4096});

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::transport_stall);
  CHECK(job.root_cause().culprits.empty());
  CHECK(says(job.root_cause(), "4,096 bytes that 10.0.0.2:40000"));
}

TEST_CASE("a rank that was not seen is absent, and proves no deadlock") {
  JobBuilder job = waiting_for_rank_1();
  job.snapshot.processes.erase(job.snapshot.processes.begin() + 1);

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(job.root_cause().cause == Cause::rank_absent);
  CHECK(job.diagnosis().unknowns.front() == "Rank 1 was not seen, so the cause may lie there.");
}

TEST_CASE("a rank that waits for a key is not said to wait for the store's server") {
  JobBuilder job{3};
  job.all().barrier(9);
  job.ranks({0, 2}).barrier(20).waiting();
  const int server = job.add_worker(1, 12, {}, {"epoll_wait"}).pid;
  job.ranks({1}).sleeping(12, {"poll", Resource::socket, "127.0.0.1:29500", {server}});
  job.process(1).threads.front().wait = Wait{.kind = WaitKind::store_key, .detail = "best"};

  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(says(job.root_cause(), "rank 1 is waiting for the key \"best\" in the store"));
}

TEST_CASE("ranks that poll for a call are not blamed with the one that has not made it") {
  JobBuilder job{3};
  job.all().all_reduce(4, 10);
  job.ranks({0, 2}).all_reduce(4, 10).queued(1).sleeping(11);
  job.ranks({1}).sleeping(9);

  const Finding finding = job.root_cause();
  CHECK(finding.cause == Cause::rank_blocked);
  CHECK(finding.culprits == RankSet{1});
  CHECK(finding.victims == RankSet{0, 2});
}

TEST_CASE("an exit without a traceback is looked for in the loop of the last call") {
  JobBuilder job{3};
  job.source(57, {"for step in steps:", "    if done: break",
                  "    if loss.isnan():", "        sys.exit(3)", "    loss.backward()"});
  job.ranks({0}).train_steps(5).exited(3);
  job.ranks({1, 2}).train_steps(6).lost_connection();

  const Finding finding = job.root_cause();
  CHECK(finding.cause == Cause::rank_exited);
  CHECK(says(finding, "It may have exited at train.py:59 `if loss.isnan():`"));
  CHECK(!shows_line(finding, 58));
}

TEST_CASE("in dumps, a rank that holds a collective which its peer finished has a stuck GPU") {
  JobBuilder job{3, "nccl"};
  job.all().all_reduce(8, 20).all_reduce(8, 21);
  job.all().all_reduce(8, 22).queued(1);
  job.ranks({1}).queued(3);
  job.all().waiting_for_stream(30);
  // The shim may just not have seen them finish.
  CHECK(job.root_cause().culprits.empty());

  job.all().with([](Process& process) { process.trace.source = TraceSource::flight_recorder; });

  CHECK(job.root_cause().cause == Cause::transport_stall);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("a rank is said to have printed no traceback only if its stderr was seen") {
  JobBuilder job{2};
  job.ranks({0}).train_steps(4).waiting();
  job.ranks({1}).train_steps(3).exited(1);
  CHECK(says(job.root_cause(), "printed no traceback"));

  job.process(1).trace.source = TraceSource::flight_recorder;
  CHECK(says(job.root_cause(), "Its stderr was not seen"));
}
