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

TEST_CASE("ranks whose calls have not kept step with the sides' are no witnesses") {
  for (const int others_period : {2, 3}) {
    JobBuilder job{4};
    for (int step = 0; step < 4; ++step) {
      const auto take_step = [&](Ranks ranks, int period) {
        ranks.all_reduce(8, 1);
        if (step % period == 0) ranks.barrier(2);
        ranks.all_reduce(4, 3);
      };
      take_step(job.ranks({0, 1}).in_group("1", {0, 1}), 2);
      take_step(job.ranks({2, 3}).in_group("2", {2, 3}), others_period);
    }
    job.ranks({0}).in_group("1").all_reduce(8, 1).barrier(2).waiting();
    job.ranks({1}).in_group("1").all_reduce(8, 1).all_reduce(4, 3).waiting();
    job.ranks({2, 3}).in_group("2").all_reduce(8, 1).all_reduce(4, 3);
    job.ranks({2, 3}).barrier(9).waiting();

    const auto cites_them = [](const std::string& one) { return holds(one, "ranks 2-3 did as"); };
    CHECK(std::ranges::any_of(job.root_cause().evidence, cites_them) == (others_period == 2));
  }
}

TEST_CASE("a layer that leaves its call out has not left the training loop") {
  const Stack in_layer{torch_frame("distributed/distributed_c10d.py", "broadcast"),
                       user_frame(3, "forward"),
                       torch_frame("nn/parallel/distributed.py", "forward"), user_frame(5)};
  JobBuilder job{3};
  job.source(1, {"def forward(self, x):", "    for layer in self.layers:", "        sync(layer)",
                 "for batch in loader:", "    loss = model(batch)", "    loss.backward()"});
  const Operation sync{OpKind::broadcast};
  for (int step = 0; step < 3; ++step)
    job.all().call(sync, in_layer).call(sync, in_layer).call(all_reduce_of(8), backward_site(6));
  job.all().call(sync, in_layer);
  job.ranks({0, 1}).call(sync, in_layer).waiting();
  job.ranks({2}).call(all_reduce_of(8), backward_site(6)).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(job.root_cause().culprits == RankSet{2});
}

}  // namespace
}  // namespace ddpdiag::testing
