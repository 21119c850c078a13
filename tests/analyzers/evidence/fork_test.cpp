// The line at which two ranks parted. Rank 0 made a call, and rank 1 did not.
#include "analyzers/evidence/fork.h"

#include "analyzers/explain/fork_words.h"
#include "analyzers/program/call_path.h"
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

using Held = std::map<std::string, std::string>;

struct TwoWays {
  JobBuilder builder{2};
  Stack maker;
  Stack lacker;
  Stack last_common;
  bool is_current = true;

  explicit TwoWays(const std::vector<std::string>& program) {
    builder.source(1, program);
    builder.all().all_reduce(4, 99);
  }

  // What a rank holds at a line of the maker's frame at that depth.
  void hold(Rank rank, int line, const Held& values, std::size_t depth = 0) {
    builder.process(rank).values.push_back({place_on(call_path_of(maker), depth, line), values});
  }

  Parting parting() {
    builder.process(0).threads.front().python = maker;
    builder.process(1).threads.front().python = lacker;
    const std::vector<Job> jobs = find_jobs(builder.build());
    const Job& job = jobs.at(0);
    return find_fork(job, {job.member(0), {0}, maker}, {job.member(1), {1}, lacker}, last_common,
                     is_current);
  }

  // 0 if none is certain.
  int fork() {
    const Parting found = parting();
    return found.is_certain ? found.candidates.at(0).location.line : 0;
  }

  std::vector<int> candidates() {
    std::vector<int> lines;
    for (const ForkLine& one : parting().candidates) lines.push_back(one.location.line);
    return lines;
  }
};

Stack in_helper(int line, int caller) { return {user_frame(line, "helper"), user_frame(caller)}; }

}  // namespace

TEST_CASE("of several conditions, the fork is the one that the lacker's values fail") {
  TwoWays ways{{"def helper(n):", "    if not n:", "        return",
                "    if dist.is_initialized():",
                "        dist.all_reduce(x)",                                               // 5
                "for step in range(9):", "    if step % every == 0:", "        helper(n)",  // 8
                "    dist.barrier()"}};
  ways.maker = in_helper(5, 8);
  ways.lacker = ways.last_common = call_site(9);

  SUBCASE("without values both remain, and a test that all ranks pass is none") {
    CHECK(ways.candidates() == std::vector{7, 2});
    Finding finding{.culprits = {1}};
    add_fork(finding, ways.parting());
    CHECK_FALSE(finding.fork);
    CHECK(says(finding, "may have parted at train.py:7 `if step % every == 0:`, or at train.py:2"));
    CHECK_FALSE(fix_at_fork(ways.parting()));
  }
  SUBCASE("with them one is picked, though the other's variables differ too") {
    ways.hold(0, 7, {{"step", "6"}, {"every", "2"}});
    ways.hold(1, 7, {{"step", "6"}, {"every", "3"}});
    ways.hold(0, 2, {{"n", "7"}}, 1);
    ways.hold(1, 2, {{"n", "0"}}, 1);
    Finding finding{.culprits = {1}, .locations = {{0, script, 5}}};
    add_fork(finding, ways.parting());

    CHECK(finding.fork.value_or(Location{}).source == "if not n:");
    CHECK(finding.locations.at(0).line == 2);
    REQUIRE(finding.values.size() == 2);
    CHECK(finding.values[1].ranks == RankSet{1});
    CHECK(finding.values[1].value == "0");
    CHECK(fix_at_fork(ways.parting()).value_or("") ==
          "let the ranks agree on `not n` at train.py:2, so that all of them return or none does.");

    ways.is_current = false;
    CHECK(ways.fork() == 0);
  }
  SUBCASE("a test that the lacker passed leaves the other") {
    ways.hold(1, 7, {{"step", "6"}, {"every", "3"}});
    CHECK(ways.fork() == 2);
  }
}

TEST_CASE("a condition that cannot be worked out is picked by its variables, but not by a rank's") {
  TwoWays ways{{"if wants(rank, loss):", "    if has(boxes):", "        dist.all_reduce(x)",
                "dist.barrier()"}};
  ways.maker = call_site(3);
  ways.lacker = call_site(4);
  ways.hold(0, 1, {{"rank", "0"}, {"loss", "0.5"}});
  ways.hold(1, 1, {{"rank", "1"}, {"loss", "0.7"}});
  CHECK(ways.fork() == 0);

  ways.hold(0, 2, {{"len(boxes)", "4"}});
  ways.hold(1, 2, {{"len(boxes)", "0"}});
  CHECK(ways.fork() == 2);
}

TEST_CASE("stacks on two arms pick the test between them, unless they are of two turns") {
  TwoWays ways{{"for step in range(9):", "    if skip(): continue", "    if odd():", "        a()",
                "        b()", "    else:", "        b()", "        a()"}};
  ways.maker = call_site(7);
  ways.lacker = call_site(4);
  CHECK(ways.fork() == 3);
  CHECK(ways.parting().is_swap);

  ways.maker.edit().back().locals["step"] = "4";
  ways.lacker.edit().back().locals["step"] = "5";
  CHECK(ways.candidates() == std::vector{2, 3});
}

TEST_CASE("what the last common call and the lacker's own call passed is no candidate") {
  TwoWays ways{{"for x in data:", "    if bad(x): continue", "    if a():", "        first()",
                "        if b():", "            second()", "    third()"}};
  ways.maker = call_site(6);
  ways.lacker = call_site(7);
  CHECK(ways.candidates() == std::vector{3, 5});

  ways.last_common = call_site(4);
  CHECK(ways.fork() == 5);
}

TEST_CASE("the only candidate is not the fork if a library between could have left the call out") {
  TwoWays ways{{"if a():", "    trainer.save()", "dist.barrier()"}};
  ways.maker = {{"/env/site-packages/lib/saver.py", 9, "save"}, user_frame(2)};
  ways.lacker = call_site(3);

  CHECK(ways.candidates() == std::vector{1});
  CHECK(ways.fork() == 0);
}

TEST_CASE("a loop's counter tells a short loop from one that was left") {
  TwoWays ways{{"for step, x in enumerate(loader):", "    if done(x):", "        break",
                "    train(x)", "dist.barrier()"}};
  ways.maker = ways.last_common = call_site(4);
  ways.lacker = call_site(5);
  CHECK(ways.candidates() == std::vector{1, 2});
  ways.hold(0, 1, {{"step", "7"}, {"isinstance(loader, DataLoader)", "True"}});

  SUBCASE("the lacker began that turn") {
    ways.hold(1, 1, {{"step", "7"}});
    CHECK(ways.fork() == 2);
    CHECK_FALSE(ways.parting().candidates.at(0).is_over_loader);
  }
  SUBCASE("it did not") {
    ways.hold(1, 1, {{"step", "6"}});
    CHECK(ways.fork() == 1);
    CHECK(ways.parting().candidates.at(0).is_over_loader);
  }
  CHECK(ways.parting().candidates.at(0).leaves_loop);
}

TEST_CASE("counters that began at different numbers clear no loop") {
  TwoWays ways{
      {"for step in range(start, 9):", "    if done(): break", "    train()", "dist.barrier()"}};
  ways.maker = ways.last_common = call_site(3);
  ways.lacker = call_site(4);
  ways.hold(0, 1, {{"step", "8"}, {"start", "0"}});
  ways.hold(1, 1, {{"step", "8"}, {"start", "1"}});

  CHECK(ways.fork() == 1);
}

TEST_CASE("a loop over as many items on both sides is no candidate") {
  TwoWays ways{{"for i, name in enumerate(names):", "    if wanted():", "        share(name)",
                "dist.barrier()"}};
  ways.maker = call_site(3);
  ways.lacker = call_site(4);
  ways.hold(0, 1, {{"len(names)", "2"}});
  CHECK(ways.candidates() == std::vector{1, 2});

  ways.hold(1, 1, {{"len(names)", "2"}});
  CHECK(ways.fork() == 2);

  ways.builder.process(0).values[0].values["isinstance(names, DataLoader)"] = "True";
  CHECK(ways.candidates() == std::vector{1, 2});
}

TEST_CASE("an exception is a fork") {
  TwoWays ways{{"try:", "    load()", "    if a():", "        dist.all_reduce(x)",
                "except OSError:", "    dist.barrier()", "dist.broadcast(x)"}};
  ways.maker = call_site(4);
  ways.lacker = call_site(7);
  CHECK(ways.candidates() == std::vector{1, 3});

  ways.lacker = call_site(6);
  CHECK(ways.fork() == 1);

  ways.builder.process(1).threads.front().exception =
      PythonException{"OSError", "", {user_frame(2)}};
  CHECK(ways.fork() == 2);
}

TEST_CASE("a call in a conditional expression or after an `and` depends on it") {
  TwoWays ways{
      {"x = mean(x) if n > 0 else 0", "if best and agree():", "    pass", "dist.barrier()"}};
  ways.lacker = call_site(4);
  ways.maker = call_site(1);
  CHECK(ways.parting().candidates.at(0).condition == "n > 0");
  ways.maker = call_site(2);
  CHECK(ways.parting().candidates.at(0).condition == "best");
}

TEST_CASE("a rank in the next turn has not left the loop, and its new values are no evidence") {
  TwoWays ways{
      {"for step in range(9):", "    if stop(): break", "    if n > 0:", "        a()", "    b()"}};
  ways.maker = call_site(4);
  ways.lacker = call_site(5);
  ways.maker.edit().back().locals["step"] = "4";
  ways.lacker.edit().back().locals["step"] = "5";
  ways.hold(1, 3, {{"n", "7"}});

  CHECK(ways.candidates() == std::vector{3});
}

TEST_CASE("a test that both sides passed on their way to the last common call is no candidate") {
  TwoWays ways{{"for rank in range(3):", "    if os.fork() == 0:", "        for step in steps:",
                "            reduce()", "        share()"}};
  ways.maker = {user_frame(5)};
  ways.lacker = ways.last_common = {user_frame(4)};

  CHECK(ways.candidates().empty());
}

TEST_CASE("an exit between the last common call and the maker's is a candidate") {
  TwoWays ways{{"for step in steps:", "    reduce()", "    if done():", "        break",
                "    share()", "finish()"}};
  ways.maker = {user_frame(5)};
  ways.lacker = {user_frame(6)};
  ways.last_common = {user_frame(2)};

  CHECK(ways.candidates() == std::vector{3});
}
