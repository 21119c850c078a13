// Ranks that meet with different calls: arguments, models, buckets, threads and groups.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

TEST_CASE("another size at the same line is a mismatch, and outranks the crashes that it causes") {
  JobBuilder job{3};
  job.ranks({0, 1}).all_reduce(32, 40).lost_connection();
  job.ranks({2}).all_reduce(5, 40).waiting().killed(6);

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::collective_mismatch);
  CHECK(finding.culprits == RankSet{2});
  CHECK(says(finding, "another size"));
}

TEST_CASE("when every rank names another root, all are culprits") {
  JobBuilder job{3};
  for (const Rank rank : {0, 1, 2}) {
    job.ranks({rank})
        .call({.kind = OpKind::broadcast, .peer = (rank + 1) % 3}, call_site(9))
        .waiting();
  }

  CHECK(job.root_cause().cause == Cause::collective_mismatch);
  CHECK(job.root_cause().culprits == RankSet{0, 1, 2});
}

TEST_CASE("different calls on the two sides of one if are a mismatch") {
  JobBuilder job{3};
  job.source(10, {"if first:", "    dist.reduce(x, 0)", "else:", "    dist.all_reduce(x)"});
  job.ranks({0}).call({OpKind::reduce}, call_site(11)).waiting();
  job.ranks({1, 2}).all_reduce(4, 13).waiting();

  CHECK(job.root_cause().cause == Cause::collective_mismatch);
}

TEST_CASE("arguments that disagree are a finding even when the job ends well") {
  JobBuilder job{3};
  job.ranks({0, 1}).all_reduce(4, 40);
  job.ranks({2}).call({OpKind::all_reduce, DataType::float32, Reduction::max, 4}, call_site(40));
  job.all().barrier(41).exited(0);

  CHECK(job.diagnosis().verdict == Verdict::healthy);
  CHECK(says(job.root_cause(), "another reduction"));
}

TEST_CASE("an old mismatch that every rank got past does not hide today's fault") {
  JobBuilder job{3};
  job.ranks({0, 1}).all_reduce(4, 40).train_steps(3).waiting();
  job.ranks({2})
      .call({OpKind::all_reduce, DataType::float32, Reduction::max, 4}, call_site(40))
      .train_steps(2)
      .computing(55);

  const JobDiagnosis diagnosis = job.diagnosis();

  REQUIRE(diagnosis.findings.size() == 2);
  CHECK(diagnosis.findings[0].cause == Cause::rank_busy);
  CHECK(diagnosis.findings[1].cause == Cause::collective_mismatch);
}

TEST_CASE("a mismatch that has left the ring is placed by the hashes") {
  JobBuilder job{3};
  job.all().train_steps(20).exited(0).with([](Process& process) {
    Communicator& world = process.trace.communicators.front();
    world.collectives.edit().erase(world.collectives.edit().begin(),
                                   world.collectives.edit().end() - 2);
    world.checkpoints = {{7, 1}, {9, world.group_rank == 1 ? 666U : 2U}};
  });

  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(says(job.root_cause(), "between #8 and #9"));
}

TEST_CASE("a send that is larger than its receive is a mismatch of both") {
  JobBuilder job{2};
  job.ranks({0}).send(1, 20, 64).waiting();
  job.ranks({1}).recv(0, 22, 8).waiting();

  CHECK(job.root_cause().cause == Cause::collective_mismatch);
  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

TEST_CASE("models that run in different orders are named by where they were built") {
  JobBuilder job{3};
  job.ranks({0, 2}).train_steps(1, 61, 1, 100).train_steps(1, 61, 2, 200).waiting();
  job.ranks({1}).train_steps(1, 61, 1, 100).train_steps(1, 61, 3, 300).waiting();

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::interleaved_models);
  CHECK(finding.culprits == RankSet{1});
  CHECK(says(finding, "model 3 (built at train.py:13)"));
}

TEST_CASE("models of one size in different orders are reported though nothing hangs") {
  JobBuilder job{2};
  job.ranks({0}).train_steps(1, 61, 1).train_steps(1, 61, 2).exited(0);
  job.ranks({1}).train_steps(1, 61, 2).train_steps(1, 61, 1).exited(0);

  CHECK(job.diagnosis().verdict == Verdict::healthy);
  CHECK(job.root_cause().cause == Cause::interleaved_models);
  CHECK(says(job.root_cause(), "the weights are wrong"));
}

TEST_CASE("an unreduced bucket is named with its parameters") {
  JobBuilder job{3};
  job.ranks({0, 2}).train_steps(5).waiting();
  job.ranks({1}).train_steps(4).barrier(62).waiting().with([](Process& process) {
    Model& model = process.trace.models.front();
    model.unreduced = {1, 5, process.trace.communicators.front().collectives.front().site};
    model.bucket_count = 2;
    model.first_unreduced_bucket = 1;
    model.unused_parameters = {"masks.bias", "masks.weight"};
  });

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::unused_parameters);
  CHECK(finding.culprits == RankSet{1});
  CHECK(says(finding, "Bucket 2 of 2"));
  CHECK(says(finding, "masks.bias, masks.weight"));
}

TEST_CASE("two threads race only if both ranks have both") {
  Stack in_thread = call_site(30);
  in_thread.edit().back().function = "report_metrics";
  in_thread.push_back(library_frame("threading.py", "_bootstrap"));
  JobBuilder job{2};
  job.ranks({0}).all_reduce(100, 40).call(all_reduce_of(1), in_thread).waiting();
  job.ranks({1}).all_reduce(100, 40).all_reduce(100, 40).waiting();
  CHECK(job.root_cause().cause == Cause::skipped_collective);

  job.process(1).threads.push_back({.tid = 7, .python = in_thread});
  CHECK(job.root_cause().cause == Cause::thread_race);

  job.source(39, {"if __name__ == '__main__':", "    dist.all_reduce(gradients)"});
  CHECK_FALSE(says(job.root_cause(), "in a branch"));
}

TEST_CASE("a call from a side thread is an extra call, not the end of training") {
  Stack in_thread = call_site(30, "barrier");
  in_thread.edit().back().function = "save";
  in_thread.push_back(library_frame("threading.py", "_bootstrap"));
  JobBuilder job{3};
  job.ranks({0}).train_steps(3).call({OpKind::barrier}, in_thread).waiting();
  job.ranks({1, 2}).train_steps(4).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(job.root_cause().culprits == RankSet{0});
}

TEST_CASE("a group that one rank makes alone shifts the names of the next") {
  JobBuilder job{3};
  job.ranks({0}).in_group("1", {0}, 20).in_group("2", {0, 1, 2}, 21).creating();
  job.ranks({1, 2}).in_group("1", {0, 1, 2}, 21).creating();

  const Finding finding = job.root_cause();

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(finding.cause == Cause::group_creation_mismatch);
  CHECK(finding.culprits == RankSet{0});
  CHECK(shows_line(finding, 20));
}

TEST_CASE("the ranks outside a pair show which of the two called new_group unlike the rest") {
  const auto culprits = [](const char* name, int creations_outside) {
    JobBuilder job{4};
    job.ranks({0}).in_group(name, {0, 1}, 20).creating();
    job.ranks({1, 2, 3}).barrier(25).waiting();
    job.process(0).group_creations = 2;
    job.process(1).group_creations = 1;
    job.process(2).group_creations = job.process(3).group_creations = creations_outside;
    return job.root_cause().culprits;
  };
  CHECK(culprits("1", 1) == RankSet{0});
  CHECK(culprits("1", 2) == RankSet{1});
  CHECK(culprits("1", 0) == RankSet{0, 1});
  CHECK(culprits("f3a9c2", 1) == RankSet{0, 1});
}

TEST_CASE("a DDP constructor on one rank is a mismatch of creation") {
  JobBuilder job{3};
  job.ranks({0}).call({OpKind::all_gather}, ddp_site(20, "__init__")).waiting();
  job.ranks({1, 2}).barrier(25).waiting();

  CHECK(job.root_cause().cause == Cause::group_creation_mismatch);
  CHECK(job.root_cause().culprits == RankSet{0});
}

TEST_CASE("a call on the way to everyone's DDP constructor is an extra call") {
  JobBuilder job{3};
  job.ranks({0}).barrier(15).waiting();
  job.ranks({1, 2}).call({OpKind::all_gather}, ddp_site(20, "__init__")).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
}

TEST_CASE("a group that its members made of different ranks is a finding, though nothing hangs") {
  for (const bool overlaps : {true, false}) {
    JobBuilder job{4, "nccl"};
    job.ranks({0, 1})
        .in_group("1", overlaps ? std::vector{0, 1, 2} : std::vector{0, 1})
        .all_reduce(4, 20);
    job.ranks({2, 3}).in_group("1", {2, 3}).all_reduce(4, 20);
    job.all().barrier(30).exited(0);

    const JobDiagnosis diagnosis = job.diagnosis();
    CHECK(diagnosis.verdict == Verdict::healthy);
    REQUIRE(diagnosis.findings.size() == (overlaps ? 1 : 0));
    if (!overlaps) continue;
    CHECK(diagnosis.findings[0].cause == Cause::group_creation_mismatch);
    CHECK(diagnosis.findings[0].culprits == RankSet{2});
  }
}
