#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

Stack through(const std::string& file, const std::string& function, int line) {
  return {torch_frame("distributed/distributed_c10d.py", "all_reduce"),
          {"/venv/lib/python3.12/site-packages/" + file, 100, function},
          user_frame(line)};
}

}  // namespace

TEST_CASE("under a framework's loop, ranks at one line of the user's can be at different places") {
  const Stack each_step = through("lightning/pytorch/loops/training_epoch_loop.py", "advance", 9);
  JobBuilder job{2};
  for (int step = 0; step < 3; ++step)
    job.all().call(all_reduce_of(1), each_step).train_steps(1, 9);
  job.ranks({0}).call(all_reduce_of(1), each_step).waiting();
  job.ranks({1})
      .call({OpKind::barrier}, through("lightning/pytorch/loops/fit_loop.py", "end", 9))
      .waiting();

  CHECK(job.root_cause().cause == Cause::uneven_steps);
  CHECK(job.root_cause().culprits == RankSet{1});
  CHECK(says(job.root_cause(), "limit_train_batches"));
}

TEST_CASE("a call of one rank's in another group is no order cycle, and gets its framework's fix") {
  JobBuilder job{2};
  job.source(1, {"for batch in loader:", "  step()", "  if rank == 0:", "    save()"});
  Ranks both = job.all().in_group("1", {0, 1}).with([](Process& process) {
    process.trace.communicators.back().description = "mesh_dp";
  });
  for (int step = 0; step < 3; ++step) both.all_reduce(8, 2);
  job.ranks({0})
      .call({OpKind::barrier}, through("deepspeed/runtime/engine.py", "save_checkpoint", 4))
      .waiting();
  job.ranks({1}).in_group("1").all_reduce(8, 2).waiting();

  CHECK(job.root_cause().cause == Cause::skipped_collective);
  CHECK(job.root_cause().culprits == RankSet{0});
  CHECK(says(job.root_cause(), "engine.save_checkpoint()"));
  CHECK(says(job.root_cause(), "in mesh dimension dp"));
}

TEST_CASE("workers that their framework disposes of after training have not failed") {
  JobBuilder job{2};
  job.all().train_steps(3).killed(9).with([](Process& process) {
    process.trace.communicators[0].state = CommunicatorState::closed;
    process.sent_signal = SentSignal{9, 50, 989};
  });
  job.process(1).ending = Ending{.time = 990};

  CHECK(job.diagnosis().verdict == Verdict::healthy);
}

TEST_CASE("a rank that trains in a thread is shown at that thread's line") {
  JobBuilder job{2};
  job.all().train_steps(3);
  job.ranks({1}).train_steps(1).waiting();
  job.ranks({0}).sleeping(1).with([](Process& process) {
    Thread training = process.threads[0];
    training.tid = 999;
    training.python = {{"/venv/site-packages/ray/train/context.py", 5, "report"}, user_frame(15)};
    process.threads[0].python = {Frame{"/venv/site-packages/ray/worker.py", 7, "<module>"}};
    process.threads.push_back(training);
  });

  CHECK(job.root_cause().locations.at(0).line == 15);
  CHECK(says(job.root_cause(), "ray.train.report()"));
}
