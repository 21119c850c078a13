#include "tool/collect/python/interpreter_state.h"

#include <doctest/doctest.h>

#include "tests/support/fake_python.h"
#include "tool/collect/python/telling_locals.h"

namespace ddpdiag {
namespace {

using testing::FakePython;
using Strings = std::map<std::string, std::string>;

PythonThread only_thread(FakePython& python) {
  return python.read_state().threads.value_or(std::vector<PythonThread>{}).at(0);
}

TEST_CASE("an interpreter's stack, exception, environment and groups are read") {
  FakePython python;
  const InterpreterState state = python.read_state();
  CHECK(state.python_version == "3.12.9");
  CHECK(state.environment == Strings{{"RANK", "1"}});
  CHECK(state.groups.rank == 1);
  CHECK(state.groups.groups.at(0).members == std::vector<Rank>{0, 1});
  CHECK(state.groups.groups.at(0).backends == std::vector<std::string>{"gloo"});

  const PythonThread thread = only_thread(python);
  const Stack stack = thread.stack.value_or(Stack{});
  REQUIRE(stack.size() == 2);
  CHECK(stack[0].locals ==
        Strings{{"group_name", "0"}, {"url", "tcp://node?rank=1"}, {"ranks", "[1]"}});
  CHECK(stack[1] == Frame{"/job/train.py", 11, "train", false, {{"step", "41"}}});
  const PythonException exception = thread.exception.value_or(PythonException{});
  CHECK(exception.type == "OSError");
  CHECK(exception.message == "full");
  CHECK(exception.raised_at == Stack{{"/job/train.py", 11, "train"}});
}

TEST_CASE("a sleeper is read fewer times, and again if it has woken meanwhile") {
  FakePython python;
  int reads = 0;
  int wakes_at = -1;
  const auto depth = [&](const IsAsleep& is_asleep) {
    const TargetMemory memory{python};
    reads = 0;
    return read_interpreter_state({memory, python.runtime}, is_asleep).threads->at(0).stack->size();
  };
  python.meanwhile = [&] {
    if (++reads == wakes_at) python.call("/job/train.py", "step", 30);
  };
  CHECK(depth({}) == 2);
  const int reads_if_awake = reads;
  const auto asleep = [&](const PythonThreadState& /*thread*/) { return true; };
  CHECK(depth(asleep) == 2);
  CHECK(reads < reads_if_awake / 2);

  wakes_at = reads - 1;
  CHECK(depth(asleep) == 3);
}

TEST_CASE("frames that cannot be right give no stack, rather than a part of one") {
  FakePython python;
  const Address outer = python.innermost;
  const Address inner = python.call("/job/train.py", "step", 30);
  SUBCASE("a cycle") { python.store(outer + FakePython::at.frame.previous, inner); }
  SUBCASE("a wild pointer") { python.store(outer + FakePython::at.frame.previous, 0xdead0000); }
  SUBCASE("a generator that has yielded") {
    python.store(inner + FakePython::at.frame.previous, 0);
    python.store<std::uint8_t>(inner + FakePython::at.frame.owner, cpython::owned_by_generator);
  }
  SUBCASE("no code object") { python.store(outer + FakePython::at.frame.code, python.thread); }
  CHECK_FALSE(only_thread(python).stack.has_value());
}

TEST_CASE("a list of threads that never ends is given up") {
  FakePython python;
  python.store(python.thread + FakePython::at.thread.next, python.thread);
  CHECK_FALSE(python.read_state().threads.has_value());
}

TEST_CASE("a stack is read again until it is whole") {
  FakePython python;
  const Stack expected = only_thread(python).stack.value_or(Stack{});
  const Address link = python.innermost + FakePython::at.frame.previous;
  const Address caller = TargetMemory{python}.load(link);
  for (const Address torn : {Address{0}, Address{0xdead0000}}) {
    int reads = 0;
    python.meanwhile = [&] { python.store(link, ++reads % 7 < 3 ? torn : caller); };
    CHECK(only_thread(python).stack == expected);
  }
}

TEST_CASE("readings of a running thread agree on its outer frames") {
  const cpython::CodeFrame main{100, 1, 0};
  const cpython::CodeFrame loop{200, 2, 10};
  const cpython::CodeFrame loop_later{200, 2, 20};
  const cpython::CodeFrame left{300, 3, 0};
  const cpython::CodeFrame right{300, 4, 0};
  CHECK(agreed_frames({{left, loop, main}, {left, loop, main}}) == FrameChain{left, loop, main});
  CHECK(agreed_frames({{left, loop, main}, {right, loop, main}}) == FrameChain{loop, main});
  CHECK(agreed_frames({{left, loop, main}, {left, loop_later, main}}) ==
        FrameChain{loop_later, main});
  CHECK(agreed_frames({{left}, {left}, {left}, {left, loop, main}, {left, loop, main}}) ==
        FrameChain{left, loop, main});
  CHECK_FALSE(agreed_frames({{left}, {right}}).has_value());
}

TEST_CASE("a URL loses its credentials and its query") {
  const std::pair<const char*, const char*> cases[] = {
      {"env://", "env://"},
      {"tcp://node:29500?rank=1&key=s&world_size=4", "tcp://node:29500?rank=1&world_size=4"},
      {"etcd://me:s@c/ret@node:2379/job#s", "etcd://node:2379/job"},
      {"tcp://me:s?cret@node", "tcp://"},
      {"tcp://node?key=s@cret", "tcp://"},
      {"tcp://node?rank=secret", "tcp://node"},
      {"file:///home/me@site/store?rank=0", "file:///home/me@site/store?rank=0"},
      {"me:secret@node", ""}};
  for (const auto& url : cases) CHECK(redact_url(url.first) == url.second);
}

TEST_CASE("a published layout is adopted only where frames and code are as we know them") {
  testing::FakeMemory fake;
  const Address runtime = fake.allocate(1024);
  const cpython::Published& table = cpython::published[0];
  cpython::Layout layout = cpython::layouts[4];
  const auto publish = [&](cpython::Offset position, std::initializer_list<Address> offsets) {
    for (const Address offset : offsets)
      fake.store(runtime + std::exchange(position, position + 8), offset);
  };
  publish(0, {cpython::published_cookie});
  publish(table.thread_fields, {8, 16, 80, 160, 168});
  publish(table.frame_fields, {8, 0, 56, 72, 70});
  publish(table.code_file, {112, 120, 128, 136});
  publish(table.code_bytecode, {200, 16});

  SUBCASE("a thread state that a patch release has changed") {
    CHECK(cpython::adopt_published(TargetMemory{fake}, runtime, layout));
    CHECK(layout.thread.frame == 80);
    CHECK(layout.thread.exc_info == cpython::absent);
  }
  SUBCASE("another code object") {
    publish(table.code_bytecode, {208});
    CHECK_FALSE(cpython::adopt_published(TargetMemory{fake}, runtime, layout));
  }
  SUBCASE("no table") {
    publish(0, {0});
    CHECK_FALSE(cpython::adopt_published(TargetMemory{fake}, runtime, layout));
  }
}

}  // namespace
}  // namespace ddpdiag
