// The states of threads, the proof that is built from them, and its check.
#include <algorithm>

#include "analyzers/progress/proof_check.h"
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// For long enough to tell a likely deadlock, and far from the stall limit.
JobBuilder two_ranks_in_a_cycle() {
  JobBuilder job{2};
  job.snapshot.stall_after = 60;
  job.all().in_group("1", {0, 1}).with([](Process& process) { process.idle = 7; });
  job.ranks({0}).all_reduce(4, 20).waiting();
  job.ranks({1}).in_group("1").barrier(30).waiting();
  return job;
}

Thread helper_in(const std::string& file, const std::string& function) {
  return {.tid = 7,
          .python = {library_frame(file, function), library_frame("threading.py", "_bootstrap")},
          .python_name = "helper"};
}

// Rank 0's call moves to a thread that the main one joins.
void delegate_call(Process& process) {
  Thread worker = process.threads.front();
  worker.tid = process.trace.starts.back().thread = 7;
  Thread& main = process.threads.front();
  main.wait.reset();
  main.python = {library_frame("threading.py", "join"), user_frame(40)};
  main.joins = worker.tid;
  process.threads.push_back(worker);
}

}  // namespace

TEST_CASE("a proof lists its steps and what it assumes") {
  JobBuilder job = two_ranks_in_a_cycle();
  job.process(0).threads.push_back(helper_in("site-packages/tqdm/_monitor.py", "run"));

  const Proof proof = job.diagnosis().proof.value_or(Proof{});
  CHECK(proof.steps ==
        std::vector<std::string>{
            "Rank 0 needs all_reduce #1 in group 0 to finish, and rank 1 has not made it.",
            "Rank 1 can make no further call: none of its threads is free.",
            "Rank 1 needs barrier #1 in group 1 to finish, and rank 0 has not made it.",
            "Rank 0 can make no further call: none of its threads is free."});
  CHECK(std::ranges::count(proof.assumptions, "the threads of tqdm make no call") == 1);
}

TEST_CASE("a cycle that a free thread might break is told early, with that thread") {
  JobBuilder job = two_ranks_in_a_cycle();
  Process& process = job.process(0);
  std::string words = "thread \"helper\" (7) of rank 0";
  SUBCASE("an unknown library's") { process.threads.push_back(helper_in("saver.py", "run")); }
  SUBCASE("a known library's that has communicated") {
    process.threads.push_back(helper_in("site-packages/tqdm/_monitor.py", "run"));
    process.threads.back().communicates = true;
  }
  SUBCASE("a native one") {
    process.threads.push_back({.tid = 7, .entry = Frame{"/opt/libsaver.so", 0, "run", true}});
    words = "started in libsaver.so";
  }
  SUBCASE("one that was not seen") {
    process.thread_count = 2;
    words = "not all of its threads were seen";
  }
  SUBCASE("a main thread with an alarm") {
    process.handled_signals = {14};
    words = "has a handler for SIGALRM";
  }
  SUBCASE("a main thread whose handlers are hidden") {
    process.hides_handlers = true;
    words = "may have a signal handler";
  }

  const JobDiagnosis diagnosis = job.diagnosis();
  CHECK(diagnosis.verdict == Verdict::stalled);
  CHECK(diagnosis.likely_deadlock);
  CHECK(says(job.root_cause(), words));
}

TEST_CASE("autograd's thread, asleep in an unknown system call, is idle unless backward() runs") {
  JobBuilder job = two_ranks_in_a_cycle();
  std::vector<Thread>& threads = job.process(0).threads;
  threads.push_back({.tid = 7, .name = "pt_autograd_0", .state = RunState::sleeping});
  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(proof_holds(job.diagnosis(), job.build()));

  threads.front().python = {user_frame(20), library_frame("torch/autograd/graph.py", "backward")};
  CHECK(job.diagnosis().verdict == Verdict::stalled);
}

TEST_CASE("a thread that joins a stuck one is stuck, unless a signal's handler can run in it") {
  JobBuilder job = two_ranks_in_a_cycle();
  delegate_call(job.process(0));
  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(proof_holds(job.diagnosis(), job.build()));

  job.process(0).handled_signals = {10};
  CHECK(job.diagnosis().verdict == Verdict::stalled);
}

TEST_CASE("an allocation beside a pending call need not wait for it") {
  JobBuilder job{2, "nccl"};
  job.all().in_group("1", {0, 1});
  job.ranks({0}).all_reduce(4, 20).queued(1).waiting_for_stream(21);
  job.ranks({1}).in_group("1").all_reduce(4, 30).queued(1).waiting_for_stream(31);
  CHECK(job.diagnosis().verdict == Verdict::deadlock);

  auto& wait = job.process(0).threads.front().wait;
  wait = Wait{WaitKind::device, wait.value_or(Wait{}).calls, -1, "cudaHostAlloc"};
  CHECK(job.diagnosis().verdict == Verdict::stalled);
}

TEST_CASE("the checker refuses a proof that a later snapshot does not bear out") {
  const JobBuilder first = two_ranks_in_a_cycle();
  JobBuilder later = two_ranks_in_a_cycle();
  REQUIRE(proof_holds(first.diagnosis(), later.build()));
  Process& process = later.process(1);
  SUBCASE("the missing call was made") { record_call(process, 0, all_reduce_of(4), call_site(9)); }
  SUBCASE("a call has finished") {
    process.trace.communicators.back().collectives.edit().back().state = CallState::finished;
  }
  SUBCASE("a thread has left its wait") { later.ranks({1}).computing(31); }
  SUBCASE("a thread has appeared") { process.threads.push_back(helper_in("saver.py", "run")); }
  SUBCASE("a rank is another process") { process.pid = process.threads.front().tid = 555; }
  SUBCASE("a rank is out of sight") { later.snapshot.processes.pop_back(); }

  CHECK_FALSE(proof_holds(first.diagnosis(), later.build()));
}

TEST_CASE("the checker refuses a proof that leaves a claim out") {
  const JobBuilder job = two_ranks_in_a_cycle();
  JobDiagnosis diagnosis = job.diagnosis();
  Proof proof = diagnosis.proof.value_or(Proof{});
  SUBCASE("of a call") { proof.calls.pop_back(); }
  SUBCASE("of a thread") { proof.threads.pop_back(); }
  SUBCASE("of a rank") { proof.ranks = {0}; }
  diagnosis.proof = proof;

  CHECK_FALSE(proof_holds(diagnosis, job.build()));
}
