#include "tool/collect/sources.h"

#include <doctest/doctest.h>
#include <sys/stat.h>

#include "analyzers/program/traceback.h"
#include "tests/support/child.h"
#include "tool/system/clock.h"

using namespace ddpdiag;
using ddpdiag::testing::WorkFolder;

namespace {

constexpr const char* script = R"(def train():
    unrelated = 1
    for step in range(9):
        if (rank == 0 and
                step > 3):
            text = """
if this were code, it would be a header:
"""
        elif rank == 1:
            pass
        else:
# a comment at the margin, with a (
            pass
            pass
            dist.all_reduce(
                a,
                b,
                c,
                d,
            )
)";

}  // namespace

TEST_CASE("an excerpt has the statement, the blocks around it and their earlier branches") {
  std::map<int, std::string> lines;
  SourceFile{"train.py", script}.excerpt(19, lines);

  std::vector<int> numbers;
  numbers.reserve(lines.size());
  for (const auto& line : lines) numbers.push_back(line.first);
  CHECK(numbers == std::vector{1, 3, 4, 5, 9, 11, 15, 16, 17, 18, 19, 20});
  CHECK(lines[9] == "        elif rank == 1:");
}

TEST_CASE("an excerpt in a loop has that loop's jumps, however far away they are") {
  const std::string filler = "    work()\n    work()\n    work()\n    work()\n";
  const std::string text = "for x in loader:\n    step(x)\n" + filler + "    if done:\n" +
                           "        log()\n        break\nif late:\n    sys.exit()\n";
  std::map<int, std::string> lines;
  SourceFile{"train.py", text}.excerpt(2, lines);

  CHECK(lines.at(7) == "    if done:");
  CHECK(lines.rbegin()->second == "        break");
  CHECK_FALSE(lines.contains(8));
}

TEST_CASE("lines outside the file give nothing, and a long line is cut") {
  const SourceFile file{"train.py", std::string(100'000, 'x')};
  std::map<int, std::string> lines;
  for (const int number : {-1, 0, 2, 1 << 30}) file.excerpt(number, lines);
  CHECK(lines.empty());
  file.excerpt(1, lines);
  CHECK(lines[1].size() == 400);
}

TEST_CASE("a traceback in stderr brings source lines, of source files only") {
  const WorkFolder folder;
  folder.write("train.py", "raise ValueError\n");
  folder.write("secrets.env", "TOKEN=1\n");
  REQUIRE(mkfifo((folder / "fifo.py").c_str(), 0600) == 0);
  Process process{
      .started_at = monotonic_now(), .directory = folder.path(), .state = RunState::gone};
  std::string traceback = "Traceback (most recent call last):\n";
  for (const char* name : {"train.py", "secrets.env", "fifo.py", "missing.py"}) {
    traceback += std::string{"[rank0]:   File \""} + name + "\", line 1, in <module>\n";
  }
  process.printed = read_printed(traceback + "ValueError\n");
  Sources sources;

  SourceReader{}.add_lines(process, sources);

  CHECK(sources.lines == decltype(sources.lines){{"train.py", {{1, "raise ValueError"}}}});
}

TEST_CASE("a file that changed after the process started is no evidence") {
  const WorkFolder folder;
  folder.write("train.py", "dist.barrier()\n");
  Process process{.started_at = monotonic_now() - 60,
                  .state = RunState::gone,
                  .threads = {{.python = {{folder / "train.py", 1}}}}};
  Sources sources;

  SourceReader{}.add_lines(process, sources);

  CHECK(sources == Sources{});
  REQUIRE(process.gaps.size() == 1);
  CHECK(process.gaps.front().find("train.py changed after") != std::string::npos);
}

TEST_CASE("of the user's numbers, only the usual counters and the loops' variables stay") {
  const WorkFolder folder;
  folder.write("train.py",
               "for n, (x, y) in batches:\n    dist.barrier()\nfor pin in pins: pass\n");
  const Stack stack{{.file = folder / "train.py",
                     .line = 2,
                     .locals = {{"n", "1"}, {"y", "2"}, {"step", "3"}, {"pin", "1234"}}}};
  Process process{.started_at = monotonic_now(),
                  .state = RunState::gone,
                  .threads = {{.python = stack, .native = stack}}};
  Sources sources;

  SourceReader{}.add_lines(process, sources);

  const std::map<std::string, std::string> kept{{"n", "1"}, {"y", "2"}, {"step", "3"}};
  CHECK(process.threads.front().python.front().locals == kept);
  CHECK(process.threads.front().native.front().locals == kept);
}
