// uneven-steps against skipped-collective: the same two calls can mean either.
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

void with_training_script(JobBuilder& job) {
  job.source(58, {"for epoch in range(10):", "    for x in loader:", "        loss = model(x)",
                  "        loss.backward()",            // 61
                  "        if should_log():",           // 62
                  "            dist.all_reduce(loss)",  // 63
                  "        dist.all_reduce(count)",     // 64
                  "    if args.distributed:",           // 65
                  "        dist.all_reduce(total)",     // 66
                  "    dist.barrier()",                 // 67
                  "if args.distributed:",               // 68
                  "    dist.barrier()"});               // 69
}

void set_epoch(JobBuilder& job, const RankSet& ranks, const std::string& epoch) {
  job.ranks(ranks).with([&](Process& process) {
    process.threads.front().python.edit().back().locals["epoch"] = epoch;
  });
}

}  // namespace

TEST_CASE("a rank that leaves the loop early is named, not the ranks that wait for it") {
  JobBuilder job{3};
  job.ranks({0, 1}).train_steps(8).waiting();
  job.ranks({2}).train_steps(7).barrier(70).waiting();

  const Finding finding = job.root_cause();

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(finding.cause == Cause::uneven_steps);
  CHECK(finding.culprits == RankSet{2});
  CHECK(finding.victims == RankSet{0, 1});
  CHECK(finding.summary == "rank 2 ran 7 training steps, ranks 0-1 are in step 8.");
  CHECK(finding.locations.front().line == 70);
}

TEST_CASE("a rank with one batch more is the smaller side") {
  JobBuilder job{3};
  job.ranks({0}).train_steps(8).waiting();
  job.ranks({1, 2}).train_steps(7).barrier(70).waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK(job.root_cause().culprits == RankSet{0});
}

TEST_CASE("of two ranks, the one that stopped stepping is named") {
  JobBuilder job{2};
  job.ranks({0}).train_steps(7).barrier(70).waiting();
  job.ranks({1}).train_steps(8).waiting();

  CHECK(job.root_cause().culprits == RankSet{0});
}

TEST_CASE("a rank that ends its script a step early has uneven steps, though the others crash") {
  JobBuilder job{3};
  job.ranks({0, 1}).train_steps(8).lost_connection();
  job.ranks({2}).train_steps(7).exited(0);

  CHECK(job.diagnosis().verdict == Verdict::failed);
  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK(job.root_cause().culprits == RankSet{2});
}

TEST_CASE("a guarded call inside the loop is an extra call, and its branch is shown") {
  JobBuilder job{2};
  with_training_script(job);
  job.ranks({0}).train_steps(4).all_reduce(1, 63).waiting();
  job.ranks({1}).train_steps(5).waiting();

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::skipped_collective);
  CHECK(finding.culprits == RankSet{0});
  CHECK(finding.fork.value_or(Location{}).source == "if should_log():");
}

TEST_CASE("an unguarded call of every step, reached too soon, is a skipped backward") {
  JobBuilder job{3};
  with_training_script(job);
  job.all().train_steps(1).all_reduce(1, 64);
  job.ranks({1}).all_reduce(1, 64).waiting();
  job.ranks({0, 2}).train_steps(1).waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK(says(job.root_cause(),
             "rank 1 skipped the all_reduce at train.py:61 that ranks 0, 2 called"));
}

TEST_CASE("a guarded call after all loops means that the rank left them") {
  JobBuilder job{3};
  with_training_script(job);
  job.ranks({0}).train_steps(4).barrier(69).waiting();
  job.ranks({1, 2}).train_steps(5).waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
}

TEST_CASE("a branch inside a loop that one rank left is offered as the other reason") {
  for (const int line : {63, 64}) {
    JobBuilder job{3};
    with_training_script(job);
    job.all().all_reduce(1, line).all_reduce(1, line);
    job.ranks({1}).barrier(69).waiting();
    job.ranks({0, 2}).all_reduce(1, line).waiting();

    CHECK(job.root_cause().culprits == RankSet{1});
    CHECK(says(job.root_cause(), "rank 1 left the loop"));
    CHECK(shows_line(job.root_cause(), 59));
    CHECK(says(job.root_cause(), "train.py:62 `if should_log():`") == (line == 63));
  }
}

TEST_CASE("the conditions that can cut the loop short are shown, and no others") {
  JobBuilder job{3};
  job.source(54, {"for epoch in range(10):", "    for x in loader:",
                  "        if x is None: continue  # empty",  // 56
                  "        for part in x:", "            if part.is_last():",
                  "                break",  // Only the inner loop.
                  "        loss = model(x)",
                  "        loss.backward()",  // 61
                  "        if quiet:",
                  "            continue",  // After the step.
                  "    if converged():",   // 64
                  "        break", "dist.barrier()"});
  job.ranks({0}).train_steps(4).barrier(66).waiting();
  job.ranks({1, 2}).train_steps(5).waiting();

  const Finding finding = job.root_cause();
  CHECK(says(finding, "may have parted at"));
  CHECK(says(finding, "train.py:64 `if converged():`"));
  CHECK(shows_line(finding, 56));
  CHECK_FALSE(shows_line(finding, 58));
  CHECK_FALSE(shows_line(finding, 62));
}

TEST_CASE("the counts tell whether the others passed over a guarded call at an epoch's end") {
  for (const int steps : {3, 4}) {
    JobBuilder job{3};
    with_training_script(job);
    job.all().train_steps(4).all_reduce(1, 66).train_steps(4).all_reduce(1, 66);
    job.ranks({0}).train_steps(steps).all_reduce(1, 66).waiting();
    job.ranks({1, 2}).train_steps(steps + 1).waiting();

    CHECK(job.root_cause().cause == (steps == 3 ? Cause::uneven_steps : Cause::skipped_collective));

    set_epoch(job, {0}, "2");
    set_epoch(job, {1, 2}, "3");
    CHECK(job.root_cause().cause == Cause::skipped_collective);
    CHECK(says(job.root_cause(), "Rank 0 now has epoch = 2; rank 1 has epoch = 3."));
  }
}

TEST_CASE("when most ranks make a guarded call, the rank that skipped it is named") {
  JobBuilder job{3};
  with_training_script(job);
  job.ranks({0, 1}).train_steps(4).all_reduce(1, 63).waiting();
  job.ranks({2}).train_steps(5).waiting();

  CHECK(job.root_cause().culprits == RankSet{2});
  CHECK(says(job.root_cause(), "rank 2 skipped the all_reduce"));
}

TEST_CASE("in a pair, the other pairs show whether a call was skipped or is an extra one") {
  for (const bool others_call : {true, false}) {
    JobBuilder job{4};
    job.source(58, {"for x in loader:", "    if needs_it(x):",
                    "        dist.all_reduce(x, group=pair)",  // 60
                    "    model(x).backward()"});
    const auto reduce = [&](const RankSet& ranks) {
      const Rank first = ranks.front() / 2 * 2;
      return job.ranks(ranks)
          .in_group(first == 0 ? "1" : "2", {first, first + 1})
          .all_reduce(5, 60);
    };
    for (int step = 0; step < 3; ++step) {
      reduce({0, 1});
      reduce({2, 3});
      job.all().train_steps(1);
    }
    if (others_call) reduce({0, 1});
    reduce({2}).waiting();
    job.ranks({0, 1, 3}).train_steps(1).waiting();

    CHECK(job.root_cause().cause == Cause::skipped_collective);
    CHECK(job.root_cause().culprits == RankSet{others_call ? 3 : 2});
    CHECK(says(job.root_cause(), "ranks 0-1 did as rank 2 did") == others_call);
  }
}

TEST_CASE("with several data-parallel groups, the ranks whose steps differ from most are named") {
  const auto culprits_after = [](const std::array<int, 4>& steps) {
    JobBuilder job{4};
    with_training_script(job);
    for (Rank rank = 0; rank < 4; ++rank) {
      Ranks one = job.ranks({rank});
      one.in_group(rank % 2 == 0 ? "1" : "2", {rank % 2, rank % 2 + 2}).train_steps(steps.at(rank));
      if (steps.at(rank) <= steps.at(rank ^ 2)) one.in_group("0").barrier(69);
      one.waiting();
    }
    CHECK(job.root_cause().cause == Cause::uneven_steps);
    return job.root_cause().culprits;
  };

  CHECK(culprits_after({8, 8, 8, 7}) == RankSet{3});
  CHECK(culprits_after({8, 8, 8, 9}) == RankSet{3});
  CHECK(culprits_after({8, 8, 7, 7}) == RankSet{2, 3});
}

TEST_CASE("a DDP forward on one rank is an extra call, with its own fix") {
  JobBuilder job{3};
  job.all().train_steps(5);
  job.ranks({0}).call({OpKind::broadcast}, ddp_site(80, "forward")).waiting();
  job.ranks({1, 2}).barrier(81).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(says(job.root_cause(), "model.module"));
}

TEST_CASE("a drift is traced to its line after the ring has wrapped") {
  JobBuilder job{3};
  for (int epoch = 0; epoch < 3; ++epoch) job.ranks({0}).train_steps(10).train_steps(1, 88);
  job.ranks({0}).train_steps(8).waiting();
  job.ranks({1, 2}).train_steps(40).barrier(90).waiting();
  job.all().with([](Process& process) {
    auto& calls = process.trace.communicators.front().collectives.edit();
    calls.erase(calls.begin(), calls.end() - 3);
  });

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::uneven_steps);
  CHECK(finding.culprits == RankSet{0});
  CHECK(finding.locations.front().line == 88);
  CHECK(says(finding, "3 more all_reduce calls from train.py:88 than ranks 1-2"));
  CHECK(says(finding, "from #11 on"));
}

TEST_CASE("an extra barrier that paired with the next one is found behind the hang") {
  JobBuilder job{2};
  job.ranks({0}).barrier(20).barrier(30).waiting();
  job.ranks({1}).barrier(30).train_steps(1).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(job.root_cause().culprits == RankSet{0});
  CHECK(job.root_cause().locations.front().line == 20);
}

TEST_CASE("two barrier lines that pair up are not blamed for a later fault") {
  JobBuilder job{3};
  job.ranks({0}).barrier(20).train_steps(4).barrier(70).waiting();
  job.ranks({1, 2}).barrier(22).train_steps(5).waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK_FALSE(shows_line(job.root_cause(), 20));
}

TEST_CASE("a forward without its backward is shown with its step") {
  JobBuilder job{3};
  job.ranks({0, 2}).train_steps(40).waiting();
  job.ranks({1}).train_steps(39).barrier(70).waiting();
  Trace& trace = job.process(1).trace;
  trace.sites.push_back(ddp_site(60, "forward"));
  trace.models.front().skipped_backward = {1, 8, static_cast<SiteId>(trace.sites.size() - 1)};

  CHECK(
      says(job.root_cause(), "forward at train.py:60 without a backward 1 time, first in step 8"));
}

TEST_CASE("on a GPU the first unfinished call is reported, however far the CPU ran on") {
  JobBuilder job{3, "nccl"};
  job.ranks({0, 1}).train_steps(100).queued(86).waiting_for_stream(99);
  job.ranks({2}).train_steps(14).barrier(70).queued(1).waiting();

  const Finding finding = job.root_cause();

  CHECK(job.diagnosis().verdict == Verdict::deadlock);
  CHECK(says(finding, "ranks 0-1 are in step 15"));
  CHECK(finding.divergence.value_or(Position{}).seq == 15);
}

TEST_CASE("in a grid of groups, the ranks that are only behind are not named") {
  JobBuilder job{4};
  job.source(58, {"for x in loader:", "    if needs_it(x):",
                  "        dist.all_reduce(x, group=row)",  // 60
                  "    model(x).backward()", "    if should_log():",
                  "        dist.all_reduce(loss)",  // 63
                  "dist.barrier()"});
  const auto in_row = [&](Rank rank) {
    return job.ranks({rank}).in_group(rank < 2 ? "1" : "2", {rank & 2, rank | 1}).all_reduce(8, 60);
  };
  const auto step = [&](Rank rank) {
    return job.ranks({rank})
        .in_group(rank % 2 == 0 ? "3" : "4", {rank & 1, rank | 2})
        .train_steps(1);
  };
  for (int turn = 0; turn < 3; ++turn) {
    for (Rank rank = 0; rank < 4; ++rank) {
      in_row(rank);
      step(rank);
    }
  }

  SUBCASE("one makes a call of its own") {
    job.ranks({0}).all_reduce(1, 63).waiting();
    in_row(1).waiting();
    for (const Rank rank : {2, 3}) {
      in_row(rank);
      step(rank).waiting();
    }
    CHECK(job.root_cause().culprits == RankSet{0});
    CHECK(says(job.root_cause(), "only rank 0 called all_reduce at train.py:63"));
  }
  SUBCASE("one skipped a call") {
    in_row(0);
    step(0).waiting();
    in_row(1);
    in_row(2).waiting();
    for (const Rank rank : {1, 3}) step(rank).in_group("0").barrier(64).waiting();
    CHECK(job.root_cause().culprits == RankSet{3});
    CHECK(shows_line(job.root_cause(), 60));
  }
  CHECK(job.root_cause().cause == Cause::skipped_collective);
}

TEST_CASE("a short loader is uneven steps even if the others stop at a call before the backward") {
  for (const bool took_the_step : {false, true}) {
    JobBuilder job{3};
    job.source(59, {"for x in loader:", "    dist.all_reduce(x)", "    model(x).backward()",
                    "dist.barrier()"});
    for (int turn = 0; turn < 3; ++turn) job.all().all_reduce(8, 60).train_steps(1);
    if (took_the_step) ++job.process(1).trace.models.front().steps;
    job.ranks({1}).barrier(62).waiting();
    job.ranks({0, 2}).all_reduce(8, 60).waiting();

    CHECK(job.root_cause().culprits == RankSet{1});
    CHECK(job.root_cause().cause ==
          (took_the_step ? Cause::skipped_collective : Cause::uneven_steps));
  }
}

TEST_CASE("a call from a hook on autograd's thread belongs to backward(), though it has no line") {
  const Operation gather{OpKind::all_gather, DataType::float32, Reduction::unknown, 57};
  const Stack forward{torch_frame("distributed/fsdp/state.py", "_pre_forward"), user_frame(60)};
  const Stack hook{torch_frame("distributed/fsdp/state.py", "_pre_backward")};
  JobBuilder job{3, "nccl"};
  with_training_script(job);
  for (int step = 0; step < 3; ++step)
    job.all().call(gather, forward).call(gather, hook).all_reduce(1, 64);
  job.ranks({0, 1}).call(gather, forward).call(gather, hook).queued(1).waiting_for_stream(69);
  job.ranks({2}).call(gather, forward).all_reduce(1, 64).queued(1).waiting_for_stream(69);

  const Finding finding = job.root_cause();

  CHECK(finding.cause == Cause::uneven_steps);
  CHECK(finding.culprits == RankSet{2});
  CHECK(says(finding, "after the forward at train.py:60"));
  CHECK(shows_line(finding, 60));

  job.ranks({0, 1}).with(
      [](Process& process) { process.threads.front().python = backward_site(61); });

  CHECK(shows_line(job.root_cause(), 61));
  CHECK_FALSE(says(job.root_cause(), "not recorded"));
}

TEST_CASE("a call that a framework makes in its own backward() is a training step") {
  const Stack reducing{{"/venv/lib/python3.12/site-packages/engine/engine.py", 100, "backward"},
                       user_frame(61)};
  JobBuilder job{2};
  with_training_script(job);
  job.all().call(all_reduce_of(1), backward_site(61));
  for (int step = 0; step < 5; ++step) job.all().call(all_reduce_of(49), reducing);
  job.ranks({0}).call(all_reduce_of(49), reducing).waiting();
  job.ranks({1}).barrier(67).waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK(job.root_cause().culprits == RankSet{1});
}
