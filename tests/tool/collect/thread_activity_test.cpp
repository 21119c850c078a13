#include "tool/collect/thread_activity.h"

#include <doctest/doctest.h>

using namespace ddpdiag;

namespace {

Thread thread_at(int line) { return {.python = {{"/home/me/train.py", line, "<module>"}}}; }

// One look a second, and what the last one showed.
Activity look_at_lines(std::initializer_list<int> lines) {
  ThreadActivity activity;
  Activity seen;
  Seconds now = 10;
  for (const int line : lines) seen = activity.add_look(thread_at(line), {}, now++);
  return seen;
}

}  // namespace

TEST_CASE("a loop that polls gets nowhere, though its line changes") {
  const Activity seen = look_at_lines({5, 6, 5, 5, 7, 6, 5});

  CHECK_FALSE(seen.idle.has_value());
  CHECK(seen.watched == 6);
  CHECK(seen.lines.size() == 3);
}

TEST_CASE("a thread that keeps coming to new lines gets on") {
  CHECK(look_at_lines({5, 6, 9, 14}).idle == 0.0);
}

TEST_CASE("saving a file is work, and printing is not") {
  ThreadActivity activity;
  activity.add_look(thread_at(5), {}, 10);

  const Activity printing = activity.add_look(thread_at(5), {.bytes_written = 1 << 24}, 11);
  CHECK_FALSE((printing.idle || printing.since_saving));
  const ThreadCounters saving{.bytes_written = 1 << 25, .process_saves = true};
  CHECK(activity.add_look(thread_at(5), saving, 12).since_saving == 0.0);
  // Now only another thread saves, and this one does not wait for it.
  CHECK(activity.add_look(thread_at(5), saving, 13).since_saving == 1.0);
}

TEST_CASE("without a trace, a process is idle since its loop last counted on") {
  Process process{.threads = {{.python = {{.file = "/home/me/train.py",
                                           .line = 5,
                                           .locals = {{"step", "1"}}}}}},
                  .python_stacks_read = true};
  ProcessActivity activity;
  const auto idle_at = [&](Seconds now) {
    Process seen = process;
    activity.add_look(seen, now);
    return seen.idle;
  };
  CHECK(idle_at(10) == 0.0);
  CHECK(idle_at(12) == 2.0);
  process.threads[0].python.edit()[0].locals["step"] = "2";
  CHECK(idle_at(13) == 0.0);
}

TEST_CASE("the Flight Recorder's idle time does not hold for a process that sends or receives") {
  const auto idle_in = [](const std::string& function) {
    const Frame frame{.file = "/torch/distributed/distributed_c10d.py", .function = function};
    Process process{.threads = {{.python = {frame}}}, .python_stacks_read = true, .idle = 600};
    ProcessActivity{}.add_look(process, 10);
    return process.idle;
  };
  CHECK(idle_in("barrier") == 600.0);
  CHECK(idle_in("recv") == 0.0);
}
