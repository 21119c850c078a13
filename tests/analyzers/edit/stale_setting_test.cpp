#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

// Ranks 0 and 1 share a group, and only rank 0 logs. The others have yet to get there.
RankSet culprits_with(const std::string& option, Rank stale) {
  JobBuilder job{4};
  job.source(1, {"for step in range(9):", "    dist.barrier(pair)",
                 "    if step % config.log_every == 0:", "        dist.all_reduce(loss, pair)"});
  for (int step = 0; step < 3; ++step) job.ranks({0, 1}).in_group("1", {0, 1}).barrier(2);
  job.ranks({0}).in_group("1").all_reduce(1, 4).waiting();
  job.ranks({1}).in_group("1").barrier(2).waiting();
  job.ranks({2, 3}).barrier(9).waiting();
  for (const Rank rank : {0, 1, 2, 3})
    job.process(rank).command = {"python", "train.py", option, rank == stale ? "3" : "2"};
  return job.root_cause().culprits;
}

TEST_CASE("of two ranks, the one with a stale setting that the call depends on has strayed") {
  CHECK(culprits_with("--metrics.log-every", 1) == RankSet{1});
  CHECK(culprits_with("--metrics.log-every", 0) == RankSet{0});
  CHECK(culprits_with("--save-every", 1) == RankSet{0});
}

}  // namespace
}  // namespace ddpdiag::testing
