#include "analyzers/model/sides.h"
#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

using Answers = std::vector<std::string>;

Answers answers_of(const JobBuilder& job) {
  Answers all;
  for (const Finding& finding : job.diagnosis().findings)
    all.push_back(std::string{name_of(finding.cause)} + ' ' + finding.culprits.ranges());
  return all;
}

// The first of three ranks gives another size.
void mismatch_in(JobBuilder& job, Rank first) {
  const std::vector members{first, first + 1, first + 2};
  const std::string name = std::to_string(first + 1);
  job.ranks({first}).in_group(name, members).all_reduce(4, 20).waiting();
  job.ranks({first + 1, first + 2}).in_group(name, members).all_reduce(8, 20).waiting();
}

// The rank after `late` waits for it.
Ranks awaited_in_pair(JobBuilder& job, Rank late) {
  const std::string name = std::to_string(late + 1);
  job.ranks({late + 1}).in_group(name, {late, late + 1}).barrier(30).waiting();
  return job.ranks({late}).in_group(name, {late, late + 1});
}

// Ranks 0 and 2 go on training, and rank 1 calls a barrier from `site`.
JobBuilder with_barrier_at(const Stack& site) {
  JobBuilder job{3};
  job.all().all_reduce(8, 20);
  job.ranks({0, 2}).all_reduce(8, 20).waiting();
  job.ranks({1}).call({OpKind::barrier}, site).waiting();
  return job;
}

Stack exit_handler() {
  return {torch_frame("distributed/distributed_c10d.py", "barrier"), user_frame(7, "shut_down")};
}

PythonException bad_batch() { return {"ValueError", "bad batch", {user_frame(19)}}; }

}  // namespace

TEST_CASE("the smaller sides are accused, and all of them in a tie") {
  CHECK(minority_of(std::vector<RankSet>{{0}, {1, 2}, {3}}).ranks == RankSet{0, 3});
  CHECK_FALSE(minority_of({0}, {1, 2}).is_tie);
  const Minority tie = minority_of(std::vector<RankSet>{{0, 1}, {2, 3}, {4}});
  CHECK(tie.ranks == RankSet{0, 1, 2, 3, 4});
  CHECK(tie.is_tie);
  CHECK(minority_of(std::vector<RankSet>{{0, 1}}).ranks.empty());
}

TEST_CASE("two deadlocks in unrelated groups each have a finding") {
  JobBuilder job{7};
  mismatch_in(job, 0);
  mismatch_in(job, 3);
  SUBCASE("beside a rank that works") { job.ranks({6}).computing(50); }
  SUBCASE("with a victim of both") { job.ranks({6}).barrier(50).waiting(); }

  CHECK(answers_of(job) == Answers{"collective-mismatch 0", "collective-mismatch 3"});
  CHECK_FALSE(job.root_cause().victims.contains(4));
}

TEST_CASE("two blocked ranks in unrelated groups each have a finding, with their own waiters") {
  JobBuilder job{5};
  awaited_in_pair(job, 0).sleeping(10);
  awaited_in_pair(job, 2).sleeping(12);
  SUBCASE("beside a rank that works") {
    job.ranks({4}).computing(50);
    CHECK(says(job.root_cause(), "while rank 1 waits for it"));
  }
  SUBCASE("with a victim of both") { job.ranks({4}).barrier(50).waiting(); }

  CHECK(answers_of(job) == Answers{"rank-blocked 0", "rank-blocked 2"});
}

TEST_CASE("ranks that are blocked at one line have one finding") {
  JobBuilder job{4};
  awaited_in_pair(job, 0).sleeping(10);
  awaited_in_pair(job, 2).sleeping(10);

  CHECK(answers_of(job) == Answers{"rank-blocked 0, 2"});
}

TEST_CASE("beside a deadlock, a late rank is accused only if its own group hangs") {
  JobBuilder job{5};
  job.snapshot.stall_after = 60;
  mismatch_in(job, 2);
  Ranks late = awaited_in_pair(job, 0);

  late.computing(10);
  CHECK(answers_of(job) == Answers{"collective-mismatch 2"});
  late.sleeping(10, {"futex", Resource::private_lock});
  CHECK(answers_of(job) == Answers{"collective-mismatch 2", "rank-blocked 0"});
  late.computing(10);
  job.snapshot.stall_after = 4;
  CHECK(answers_of(job) == Answers{"collective-mismatch 2", "rank-busy 0"});
}

TEST_CASE("a late rank that could not end a deadlock by coming is not accused") {
  JobBuilder job{4};
  job.ranks({0}).all_reduce(4, 20).waiting();
  job.ranks({1, 2}).all_reduce(8, 20).waiting();
  job.ranks({3}).sleeping(10);

  CHECK(answers_of(job) == Answers{"collective-mismatch 0"});
}

TEST_CASE("a rank that died in an unrelated group has a finding beside a deadlock") {
  JobBuilder job{5};
  mismatch_in(job, 2);
  awaited_in_pair(job, 0).killed(11);

  auto answers = answers_of(job);
  std::ranges::sort(answers);
  CHECK(answers == Answers{"collective-mismatch 2", "rank-killed 0"});
}

TEST_CASE("an exception comes before the disagreement that its clean-up makes") {
  JobBuilder job = with_barrier_at(exit_handler());
  SUBCASE("atexit, seen in memory") { job.process(1).threads.front().exception = bad_batch(); }
  SUBCASE("atexit or __del__, printed") { job.process(1).printed.exceptions = {{bad_batch()}}; }
  SUBCASE("atexit, after which the rank aborted") {
    job.ranks({1}).killed(6);
    job.process(1).printed.exceptions = {{bad_batch()}};
  }
  SUBCASE("__exit__") {
    job = with_barrier_at({user_frame(7, "__exit__"), user_frame(18)});
    job.process(1).threads.front().exception = bad_batch();
  }
  SUBCASE("a handler around the loop") {
    job = with_barrier_at(call_site(22, "barrier"));
    job.source(17, {"try:", "    for batch in loader:", "        step()",
                    "        dist.all_reduce(x)", "except Exception:", "    dist.barrier()"});
    job.process(1).threads.front().exception = bad_batch();
  }
  SUBCASE("finally, whose call failed") {
    job = with_barrier_at(call_site(22, "barrier"));
    job.source(18, {"try:", "    step()", "    dist.all_reduce(x)", "finally:", "    barrier()"});
    job.ranks({1}).raised("ValueError: bad batch", 19);
  }

  CHECK(answers_of(job) == Answers{"rank-exited 1"});
  CHECK(job.root_cause().locations.front().line == 19);
  CHECK(says(job.root_cause(), "ValueError: bad batch"));
}

TEST_CASE("an exception that a rank got over does not explain its later call") {
  JobBuilder job = with_barrier_at(call_site(22, "barrier"));
  SUBCASE("it only printed it") { job.process(1).printed.exceptions = {{bad_batch()}}; }
  SUBCASE("its handler is in the loop") {
    job.source(17,
               {"for batch in loader:", "    try:", "        step()", "        dist.all_reduce(x)",
                "    except Exception:", "        dist.barrier()"});
    job.process(1).threads.front().exception = bad_batch();
  }

  CHECK(job.root_cause().cause != Cause::rank_exited);
}

TEST_CASE("calls that gave wrong data come before the exception that followed") {
  JobBuilder job{3};
  job.ranks({0, 2}).all_reduce(8, 20).all_reduce(8, 21).waiting();
  job.ranks({1}).call({OpKind::broadcast, DataType::float32, Reduction::unknown, 8, 0},
                      call_site(20, "broadcast"));
  job.ranks({1}).call({OpKind::barrier}, exit_handler()).waiting();
  job.process(1).threads.front().exception = bad_batch();

  CHECK(job.root_cause().cause == Cause::collective_mismatch);
}

TEST_CASE("ranks whose calls failed for want of another are not accused of their silent exits") {
  JobBuilder job{3};
  job.all().all_reduce(8, 20);
  job.ranks({0, 2}).all_reduce(8, 20).lost_connection().with(
      [](Process& process) { process.printed = {}; });
  job.ranks({1}).exited(1);

  CHECK(answers_of(job) == Answers{"rank-exited 1"});
}

TEST_CASE("stacks that all show one call do not blame the network") {
  JobBuilder job{2};
  job.all().with([](Process& process) {
    process.trace.source = TraceSource::none;
    process.torch_version = "2.16.0";
    process.idle = 5;
    process.threads.front() = {
        .tid = process.pid, .state = RunState::sleeping, .python = call_site(20)};
  });

  CHECK(answers_of(job) == Answers{"rank-absent "});
}

}  // namespace ddpdiag::testing
