// A rank that polls, computes in a worker or waits for a key, while others wait for it.
#include "analyzers/program/call_path.h"
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

bool speaks_of(const Finding& finding, std::string_view words) {
  return holds(finding.summary + finding.fix, words) ||
         std::ranges::any_of(finding.evidence, [&](const auto& one) { return holds(one, words); });
}

}  // namespace

TEST_CASE("a rank that polls is shown at its loop's condition, with its values") {
  JobBuilder job{2};
  job.source(1, {"for step in steps:", "    while len(ready) < wanted:", "        if stop: break",
                 "        time.sleep(1)", "    dist.broadcast(x, src=1)"});
  job.all().all_reduce(4, 5);
  job.ranks({0}).call({.kind = OpKind::broadcast, .peer = 1}, call_site(5)).waiting();
  job.ranks({1}).sleeping(4);
  job.process(1).values = {{{{script, 2}}, {{"len(ready)", "1"}, {"wanted", "2"}}}};

  const Finding finding = job.root_cause();

  CHECK(finding.locations.at(0).line == 2);
  CHECK(says(finding, "rank 1 is sleeping in the loop train.py:2 `while len(ready) < wanted:`"));
  CHECK(says(finding, "rank 1 has len(ready) = 1, wanted = 2."));
  CHECK(says(finding, "can be left at train.py:3"));
  CHECK(finding.fix.starts_with("the loop at train.py:2 goes on while `len(ready) < wanted`."));
  CHECK(finding.values.size() == 2);
  CHECK_FALSE(speaks_of(finding, "allow-idle"));
}

TEST_CASE("a sleep in the training loop is no polling") {
  JobBuilder job{2};
  job.source(1, {"while step < steps:", "    time.sleep(1e6)", "    dist.all_reduce(x)"});
  job.all().all_reduce(4, 3);
  job.ranks({0}).all_reduce(4, 3).waiting();
  job.ranks({1}).sleeping(2);

  CHECK(job.root_cause().locations.at(0).line == 2);
  CHECK_FALSE(speaks_of(job.root_cause(), "loop"));
}

TEST_CASE("a worker that computes is shown with its sample, and waits for nothing to wake it") {
  JobBuilder job{2};
  job.source(1, {"def __getitem__(self, index):", "    return parse(index)"});
  job.all().all_reduce(4, 10);
  job.ranks({0}).all_reduce(4, 10).waiting();
  Process& worker = job.add_worker(1, 9, {user_frame(2, "__getitem__")}, {});
  worker.threads[0].cpu_share = 1;
  worker.threads[0].system_call.reset();
  worker.values = {{{{script, 1}}, {{"index", "77"}}}};

  const Finding finding = job.root_cause();

  CHECK(finding.values.at(0).ranks == RankSet{1});
  CHECK(says(finding, "with index = 77"));
  CHECK_FALSE(speaks_of(finding, "wake"));
}

TEST_CASE("ranks that each wait for a key are said to wait for each other") {
  JobBuilder job{2};
  job.all().all_reduce(4, 10);
  job.ranks({0}).waiting_in({.kind = WaitKind::store_key, .detail = "ready/1"}, {user_frame(11)});
  job.ranks({1}).waiting_in({.kind = WaitKind::store_key, .detail = "ready/0"}, {user_frame(11)});

  const Finding finding = job.root_cause();

  CHECK(finding.culprits == RankSet{0, 1});
  CHECK(says(finding, "ranks 0-1 wait for each other in the store"));
  CHECK(says(finding, "ready/0"));
  CHECK(says(finding, "ready/1"));
}
