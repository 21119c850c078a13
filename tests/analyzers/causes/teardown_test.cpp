// Ranks that close down, or destroy one group.
#include "analyzers/program/traceback.h"
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

constexpr int before_the_loop = 58;
constexpr int after_the_loop = 62;

JobBuilder job_in_which_rank_0_destroys(const std::string& group, int line, int steps) {
  JobBuilder job{3, "nccl"};
  job.source(57, {"if rank == 0:", "    dist.destroy_process_group(pair)",
                  "for x in loader:", "    loss = model(x)", "    loss.backward()",
                  "dist.destroy_process_group(group)"});
  job.all().in_group("1", {0, 1, 2});
  job.ranks({1, 2}).train_steps(steps + 1).queued(1).waiting_for_stream(61);
  job.ranks({0}).train_steps(steps).computing(line).with([&](Process& process) {
    Stack& stack = process.threads.front().python;
    stack = call_site(line, "destroy_process_group");
    stack.edit().front().locals["group_name"] = group;
  });
  return job;
}

}  // namespace

TEST_CASE("without the shim, the stack shows that a rank will make no further call") {
  JobBuilder job = job_in_which_rank_0_destroys("0", after_the_loop, 4);
  job.all().with([](Process& process) { process.trace.source = TraceSource::flight_recorder; });

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK(job.root_cause().culprits == RankSet{0});

  // With nothing recorded, it may have made the call before it began to close.
  Communicator& world = job.process(0).trace.communicators.front();
  world.collectives.clear();
  world.collective_count = 0;
  CHECK(job.diagnosis().verdict != Verdict::deadlock);
}

TEST_CASE("a rank that destroys one group before the loop has not left the job") {
  const JobBuilder job = job_in_which_rank_0_destroys("1", before_the_loop, 0);

  const Finding finding = job.root_cause();

  CHECK(job.diagnosis().verdict == Verdict::stalled);
  CHECK(finding.cause == Cause::rank_blocked);
  CHECK(finding.culprits == RankSet{0});
  CHECK(shows_line(finding, before_the_loop));
  CHECK(says(finding, "rank 0 is destroying a process group at train.py:58"));
  CHECK(says(finding, "destroy it on all of them"));
}

TEST_CASE("a rank that destroys one group after the loop ran too few steps") {
  const Finding finding = job_in_which_rank_0_destroys("1", after_the_loop, 4).root_cause();

  CHECK(finding.cause == Cause::uneven_steps);
  CHECK(finding.culprits == RankSet{0});
  CHECK(says(finding, "0 destroys a group"));
}

TEST_CASE("a barrier that was paired with an all_reduce explains why ranks end a call short") {
  JobBuilder job{3, "nccl"};
  job.ranks({0}).all_reduce(1, 63).barrier(70).waiting();
  job.ranks({1, 2}).barrier(70).sleeping(71).with([](Process& process) {
    process.threads.front().python = {library_frame("threading.py", "_shutdown")};
  });

  const Finding finding = job.root_cause();

  CHECK(finding.culprits == RankSet{0});
  CHECK(shows_line(finding, 63));
}

TEST_CASE(
    "an abort without an exception is quoted, with the race at Python's exit as a possibility") {
  JobBuilder job{2};
  job.all().train_steps(3).exited(0);
  job.ranks({0}).killed(6);
  CHECK(job.root_cause().fix.starts_with("run it with"));

  job.process(0).printed = read_printed("terminate called without an active exception\n");
  CHECK(job.root_cause().cause == Cause::rank_killed);
  CHECK(says(job.root_cause(), "Its last words: terminate called without"));
  CHECK(says(job.root_cause(), "if the script had come to its end"));
}

TEST_CASE("a rank that hung before another's failure ended it is a second finding") {
  for (const Seconds seen_at : {994.0, 997.0}) {
    JobBuilder job{3};
    job.ranks({1, 2}).in_group("1", {1, 2}).barrier(20);
    job.ranks({2}).in_group("1").barrier(30).waiting();
    job.ranks({0}).raised("ValueError: bad", 7, 998);
    job.ranks({1, 2}).killed(15, 999).with([](Process& process) {
      process.sent_signal = SentSignal{15, 50, 998.5};
    });
    job.process(1).last_sleep = LastSleep{{user_frame(25)}, seen_at};

    const std::vector<Finding> findings = job.diagnosis().findings;

    CHECK(findings.at(0).culprits == RankSet{0});
    // Its last call was at 995.
    REQUIRE(findings.size() == (seen_at > 995 ? 2 : 1));
    if (findings.size() == 2) CHECK(says(findings[1], "rank 1 was waiting for a lock"));
  }
}
