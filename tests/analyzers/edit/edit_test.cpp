// The edit, and the side that it accuses, where the ranks' own earlier calls are all the evidence.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// Three calls of different sizes, from lines 20 to 22.
Ranks steps(Ranks ranks, int count) {
  for (int step = 0; step < count; ++step)
    ranks.all_reduce(1, 20).all_reduce(2, 21).all_reduce(3, 22);
  return ranks;
}

Stack through_helper(int line) {
  return {torch_frame("distributed/distributed_c10d.py", "all_reduce"), user_frame(5, "total"),
          user_frame(line)};
}

}  // namespace

TEST_CASE("of two ranks, the one that skipped a call of its routine is named") {
  for (const Rank odd : {0, 1}) {
    JobBuilder job{2};
    steps(job.all(), 4).all_reduce(1, 20);
    job.ranks({1 - odd}).all_reduce(2, 21).waiting();
    job.ranks({odd}).all_reduce(3, 22).waiting();

    CHECK(job.root_cause().cause == Cause::skipped_collective);
    CHECK(job.root_cause().culprits == RankSet{odd});
    CHECK(says(job.root_cause(), "all_reduce at train.py:21, which it had made 4 times before"));
  }
}

TEST_CASE("the routine outweighs the majority, but a new line does not") {
  JobBuilder job{3};
  steps(job.all(), 4).all_reduce(1, 20);
  job.ranks({0}).all_reduce(2, 21).waiting();
  RankSet culprits;
  SUBCASE("two ranks skip a call") {
    job.ranks({1, 2}).all_reduce(3, 22).waiting();
    culprits = {1, 2};
  }
  SUBCASE("two ranks come to a call for the first time") {
    job.ranks({1, 2}).barrier(15).waiting();
    culprits = {0};
  }

  CHECK(job.root_cause().culprits == culprits);
}

TEST_CASE("of two ranks, the one whose argument has changed is named") {
  JobBuilder job{2};
  steps(job.all(), 3);
  job.ranks({0}).all_reduce(1, 20).waiting();
  job.ranks({1}).all_reduce(9, 20).waiting();

  CHECK(job.root_cause().cause == Cause::collective_mismatch);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("an argument that changes from step to step accuses neither of two ranks") {
  JobBuilder job{2};
  job.all().all_reduce(1, 20).all_reduce(4, 20).all_reduce(1, 20);
  job.ranks({0}).all_reduce(1, 20).waiting();
  job.ranks({1}).all_reduce(9, 20).waiting();

  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

TEST_CASE("two uses of one helper are two places") {
  JobBuilder job{2};
  for (int step = 0; step < 3; ++step)
    job.all().call(all_reduce_of(1), through_helper(20)).call(all_reduce_of(2), through_helper(21));
  job.ranks({0}).call(all_reduce_of(1), through_helper(20)).waiting();
  job.ranks({1}).call(all_reduce_of(2), through_helper(21)).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("of two ranks, the one that swapped two groups' calls is named") {
  JobBuilder job{2, "nccl"};
  const auto in = [&](Rank rank, const char* group, int line) {
    job.ranks({rank}).in_group(group, {0, 1}).all_reduce(4, line);
  };
  for (const Rank rank : {0, 1}) {
    for (int step = 0; step < 4; ++step) {
      const bool swaps = rank == 1 && step == 3;
      in(rank, "1", 20);
      in(rank, swaps ? "2" : "1", swaps ? 22 : 21);
      in(rank, swaps ? "1" : "2", swaps ? 21 : 22);
    }
  }
  job.all().queued(2).waiting_for_stream(23);

  CHECK(job.root_cause().cause == Cause::order_cycle);
  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(says(job.root_cause(), "in different orders"));
}

TEST_CASE("a layer that one rank left out is found, though its calls are like the next ones") {
  JobBuilder job{2};
  const auto pass = [&](Rank rank, int layers) {
    for (int layer = 0; layer < layers; ++layer) job.ranks({rank}).all_reduce(8, 20);
    job.ranks({rank}).all_reduce(8, 21).all_reduce(8, 21);
  };
  for (int step = 0; step < 7; ++step) {
    pass(0, 4);
    pass(1, step == 4 ? 3 : 4);
  }
  job.ranks({0}).waiting();
  job.ranks({1}).barrier(30).waiting();

  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(job.root_cause().locations.front().line == 20);
  CHECK(says(job.root_cause(), "from #28 on"));
}

TEST_CASE("a stage that left out a send is named by its own earlier steps") {
  JobBuilder job{2};
  for (int step = 0; step < 4; ++step) {
    job.ranks({0}).send(1, 20).recv(1, 21).all_reduce(1, 26);
    job.ranks({1}).recv(0, 23).send(0, 24).all_reduce(1, 26);
  }
  job.ranks({0}).recv(1, 21).waiting();
  job.ranks({1}).recv(0, 23).waiting();

  CHECK(job.root_cause().cause == Cause::order_cycle);
  CHECK(job.root_cause().culprits == RankSet{0});
}

TEST_CASE("a short second epoch is not taken for the end of the first") {
  for (int variant = 0; variant < 10; ++variant) {
    CAPTURE(variant);
    const int turns = variant / 2 + 1;
    JobBuilder job{2};
    job.source(18, {"for epoch in range(3):", "    for x in loader:", "        a()", "        b()",
                    "        c()", "    dist.barrier()"});
    steps(job.all(), 1).all_reduce(1, 20);
    // DDP makes a call more in its second step.
    if (variant % 2 == 1) job.all().call({OpKind::broadcast}, ddp_site(21, "forward"));
    steps(job.all().all_reduce(2, 21).all_reduce(3, 22), 4).barrier(23);
    steps(job.all(), turns);
    job.ranks({0}).all_reduce(1, 20).waiting();
    job.ranks({1}).barrier(23).waiting();

    CHECK(job.root_cause().culprits == RankSet{1});
    CHECK_FALSE(says(job.root_cause(), "DistributedSampler"));
  }
}

TEST_CASE("a call that came only once does not hide the routine") {
  JobBuilder job{2};
  steps(job.all(), 1).all_reduce(1, 20).call({OpKind::broadcast}, ddp_site(21, "forward"));
  job.all().all_reduce(2, 21).all_reduce(3, 22);
  job.ranks({0}).all_reduce(1, 20).waiting();
  job.ranks({1}).all_reduce(2, 21).waiting();

  CHECK(job.root_cause().culprits == RankSet{1});
}

TEST_CASE("a first call of one rank's accuses nobody while a third rank is unseen") {
  JobBuilder job{3};
  job.ranks({0}).barrier(15).waiting();
  job.ranks({1}).all_reduce(1, 20).waiting();
  job.snapshot.processes.pop_back();

  CHECK(job.root_cause().culprits == RankSet{0, 1});
}

TEST_CASE("a call that went to another group is shown beside the rank that waits for it") {
  for (const int earlier : {0, 3}) {
    JobBuilder job{4};
    const auto in_pair = [&](Rank rank) {
      return job.ranks({rank}).in_group(rank < 2 ? "1" : "2", {rank & 2, rank | 1});
    };
    const auto across = [&](Rank rank) {
      return job.ranks({rank}).in_group(rank % 2 == 0 ? "3" : "4", {rank & 1, rank | 2});
    };
    for (Rank rank = 0; rank < 4; ++rank) {
      in_pair(rank);
      across(rank);
      for (int step = 0; step < earlier; ++step) {
        in_pair(rank).all_reduce(4, 20);
        across(rank).barrier(21);
      }
      (rank == 3 ? across(rank) : in_pair(rank)).all_reduce(4, 20);
      (rank < 2 ? across(rank).barrier(21) : job.ranks({rank})).waiting();
    }

    CHECK(job.root_cause().cause == Cause::order_cycle);
    CHECK(job.root_cause().culprits == RankSet{3});
    CHECK(says(job.root_cause(), "in group 4, where rank 2 called it in group 2"));
  }
}
