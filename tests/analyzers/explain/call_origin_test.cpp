#include "analyzers/libraries/model_words.h"
#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

Stack through_helper(int callers_line) {
  return {torch_frame("distributed/distributed_c10d.py", "all_reduce"), user_frame(3, "total"),
          user_frame(callers_line)};
}

Stack in_batch_norm() {
  return {torch_frame("distributed/distributed_c10d.py", "all_gather"),
          torch_frame("nn/modules/batchnorm.py", "forward"), user_frame(40, "forward")};
}

void put_in_module(JobBuilder& job, Rank rank, const std::string& module) {
  job.process(rank).threads[0].model_place = ModelPlace{module, "Block", std::nullopt, 2};
}

TEST_CASE("a call in a shared helper is shown at its caller's line") {
  JobBuilder job{3};
  job.all().call(all_reduce_of(8), through_helper(10));
  job.ranks({0, 1}).call(all_reduce_of(8), through_helper(10)).waiting();
  job.ranks({2}).call(all_reduce_of(1), through_helper(20)).waiting();

  const Finding finding = job.root_cause();

  CHECK(finding.rows.at(0).location.value_or(Location{}).line == 10);
  CHECK(finding.rows.at(1).location.value_or(Location{}).line == 20);
  CHECK_FALSE(holds(finding.summary, "train.py:3"));
  CHECK(shows_line(finding, 3));
}

TEST_CASE("a function with one caller is no helper") {
  JobBuilder job{2};
  job.all().call(all_reduce_of(8), through_helper(10));
  job.ranks({0}).call(all_reduce_of(8), through_helper(10)).waiting();
  job.ranks({1}).sleeping(12);

  CHECK(job.root_cause().rows.at(0).location.value_or(Location{}).line == 3);
}

TEST_CASE("a row names a module only while all its ranks are in it, at that call") {
  JobBuilder job{3};
  job.all().call({OpKind::all_gather}, in_batch_norm());
  job.ranks({0, 1}).call({OpKind::all_gather}, in_batch_norm()).waiting();
  job.ranks({2}).sleeping(12);
  put_in_module(job, 0, "temporal.1");
  put_in_module(job, 1, "temporal.1");
  CHECK(job.root_cause().rows.at(0).within == "temporal.1 (SyncBatchNorm), microbatch 2");

  SUBCASE("one is in another module") {
    put_in_module(job, 1, "temporal.2");
    CHECK(job.root_cause().rows.at(0).within == "SyncBatchNorm");
  }
  SUBCASE("they have run ahead of their GPUs") {
    job.ranks({0, 1}).call({OpKind::all_gather}, in_batch_norm()).queued(2).waiting();
    CHECK(job.root_cause().rows.at(0).within == "SyncBatchNorm");
  }
}

TEST_CASE("where layers make equal calls, the one left waiting need not be the one skipped") {
  const auto doubts = [](const std::string& sentence) { return holds(sentence, "another module"); };
  for (const std::int64_t first_size : {8, 16}) {
    JobBuilder job{3};
    for (int step = 0; step < 3; ++step)
      job.all().all_reduce(first_size, 5).all_reduce(8, 6).barrier(9);
    job.all().all_reduce(first_size, 5);
    job.ranks({0, 1}).all_reduce(8, 6).waiting();
    job.ranks({2}).barrier(9).waiting();
    for (const Rank rank : {0, 1}) put_in_module(job, rank, "layers.1");

    CHECK(says(job.root_cause(), "rank 2 skipped"));
    CHECK(std::ranges::any_of(job.root_cause().evidence, doubts) == (first_size == 8));
  }
}

TEST_CASE("DDP's join() is not advised for gradients that a framework reduces by itself") {
  const Stack reduces{torch_frame("distributed/distributed_c10d.py", "all_reduce"),
                      {"/venv/site-packages/deepspeed/runtime/engine.py", 9, "backward"},
                      user_frame(2)};
  JobBuilder job{3};
  job.source(1, {"for batch in loader:", "    engine.backward(loss)", "dist.barrier()"});
  for (int step = 0; step < 4; ++step) job.all().call(all_reduce_of(8), reduces);
  job.ranks({0, 1}).call(all_reduce_of(8), reduces).waiting();
  job.ranks({2}).barrier(3).waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK_FALSE(holds(job.root_cause().fix, "join()"));
}

TEST_CASE("a blocked rank is shown in its module") {
  JobBuilder job{2};
  job.all().all_reduce(4, 10);
  job.ranks({0}).all_reduce(4, 10).waiting();
  job.ranks({1}).sleeping(12);
  put_in_module(job, 1, "layers.5.attention");

  CHECK(holds(job.root_cause().summary, "sleeping in layers.5.attention at train.py:12"));
  CHECK(says(job.root_cause(), "in microbatch 2"));
}

TEST_CASE("a library is named for its own calls, not for those of the code that it runs") {
  const Frame c10d = torch_frame("distributed/distributed_c10d.py", "all_gather");
  const Frame unshard =
      torch_frame("distributed/fsdp/_fully_shard/_fsdp_param_group.py", "unshard");
  const Frame recompute = torch_frame("utils/checkpoint.py", "recompute_fn");
  CHECK(library_call_of({c10d, unshard, user_frame(4)}) == "FSDP's unshard");
  CHECK(library_call_of({c10d, user_frame(2), unshard, user_frame(4)}).empty());
  CHECK(library_call_of({c10d, user_frame(2), recompute}) == "a checkpoint's recomputation");
  CHECK(library_call_of({c10d, torch_frame("autograd/graph.py", "_engine_run_backward"),
                         torch_frame("utils/checkpoint.py", "backward")})
            .empty());
}

TEST_CASE("a worker in an installed dataset is shown with that dataset's index") {
  JobBuilder job{2};
  job.all().all_reduce(4, 10);
  job.ranks({0}).all_reduce(4, 10).waiting();
  const Frame dataset{.file = "/venv/site-packages/torchvision/datasets/folder.py",
                      .line = 245,
                      .function = "__getitem__",
                      .locals = {{"index", "77"}}};
  job.add_worker(1, 9,
                 {user_frame(2, "crop"), dataset, torch_frame("utils/data/fetch.py", "fetch")},
                 {"clock_nanosleep", Resource::timer});

  CHECK(says(job.root_cause(), "with index = 77"));
}

}  // namespace
}  // namespace ddpdiag::testing
