// Reading the program: its frames, blocks and tracebacks.
#include "analyzers/program/control_flow.h"
#include "analyzers/program/gates.h"
#include "analyzers/program/traceback.h"
#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

TEST_CASE("rank sets print as ranges, and stay short") {
  CHECK(RankSet{5, 0, 1, 2}.text() == "ranks 0-2, 5");
  CHECK(RankSet{0, 2, 4, 6, 8, 10, 12, 14}.ranges() == "0, 2, 4, 6, 8, 10, ... (8 in all)");
}

TEST_CASE("the user's frames are neither PyTorch's, the standard library's nor spawn's") {
  const Stack stack{torch_frame("nn/modules/module.py", "_call_impl"),
                    user_frame(7),
                    library_frame("multiprocessing/spawn.py", "spawn_main"),
                    {"<string>", 1, "<module>"}};

  CHECK(user_frames(stack) == Stack{user_frame(7)});
}

TEST_CASE("a call in an if's own condition is not under it, and one after its colon is") {
  JobBuilder job{1};
  job.source(1, {"if agree(x):", "    pass", "if first: dist.barrier()", "dist.barrier()"});
  const Sources& sources = job.snapshot.sources;

  const Outline outline{sources, script};
  CHECK(outline.around(1).empty());
  CHECK(outline.around(3).size() == 1);
}

TEST_CASE("a guard is found in the caller of a helper, past a header of several lines") {
  JobBuilder job{1};
  job.source(1, {"def mean(x):", "    dist.all_reduce(x)", "for x in data:", "    if (",
                 "        first", "    ):", "        mean(x)", "    step()"});

  const Stack site{user_frame(2, "mean"), user_frame(7)};

  CHECK(gates_of(Outline{job.snapshot.sources, script}, 7).back().line() == 4);
  CHECK(compare_sites(job.snapshot.sources, site, {user_frame(8)}).relation == Relation::same_loop);
}

TEST_CASE("a traceback is read through rank prefixes and colours") {
  const auto exception =
      last_exception(
          read_printed(
              "[rank2]: Traceback (most recent call last):\r\n"
              "[rank2]:   File \x1b[35m\"/a/b.py\"\x1b[0m, line \x1b[35m12\x1b[0m, in main\r\n"
              "[rank2]:     x[k]\r\n"
              "[rank2]: KeyError: 'Dog'\r\n"))
          .value_or(PythonException{});

  CHECK(describe(exception) == "KeyError: 'Dog'");
  CHECK(exception.raised_at == Stack{{"/a/b.py", 12, "main"}});
}

TEST_CASE("a lost connection during clean-up does not hide the exception before it") {
  const auto exception = last_exception(read_printed(
      "Traceback (most recent call last):\n  File \"a.py\", line 3, in f\nValueError: bad\n\n"
      "During handling of the above exception, another exception occurred:\n\n"
      "Traceback (most recent call last):\n  File \"a.py\", line 9, in f\n"
      "RuntimeError: [gloo] Connection closed by peer\n"));

  CHECK(exception.value_or(PythonException{}).type == "ValueError");
}

TEST_CASE("a progress bar's cursor movement does not eat the traceback after it") {
  const auto exception = last_exception(read_printed(
      "\r 10%|#\x1b[ATraceback (most recent call last):\n  File \"a.py\", line 3, in f\nKeyError: "
      "1\n"));

  CHECK(exception.value_or(PythonException{}).type == "KeyError");
}
