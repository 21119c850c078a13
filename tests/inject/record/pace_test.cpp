#include <latch>
#include <thread>

#include "inject/record/splits.h"
#include "tests/inject/test_ring.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;
using ddpdiag::testing::TestRing;

TEST_CASE_FIXTURE(TestRing,
                  "a month of waits keeps its sums, its first mark and its last seconds") {
  constexpr std::uint64_t second = 1'000'000'000;
  const CallNumber call = all_reduce(open("0"));
  std::uint64_t time = recorder.file->pace.latest.time;
  const Seconds began = static_cast<Seconds>(time) / second;
  for (int step = 0; step < 100'000; ++step) {
    time += step < 99'000 ? 26 * second : second / 10;
    note_waited(recorder,
                {.kind = ring::WaitKind::call, .call = call, .since = time - second / 100}, time);
  }
  const std::vector<PaceMark> marks = process().trace.marks;
  CHECK(marks.size() < 400);
  CHECK(marks.front().time == doctest::Approx(began));
  CHECK(marks.back().waited == doctest::Approx(1000));
  CHECK(marks.back().time - marks.at(marks.size() - 20).time < 6);
  for (std::size_t index = 1; index < marks.size(); ++index) {
    const Seconds age = marks.back().time - marks[index - 1].time;
    CHECK(marks[index].time - marks[index - 1].time <= std::max(age / 8, 52.0));
  }
}

TEST_CASE_FIXTURE(TestRing,
                  "the splits of a large group stay within their space, and none is torn") {
  constexpr int size = 3000;
  ring::Group& group = open("0");
  for (int round = 1; round <= 40; ++round) {
    const CallNumber call = all_reduce(group);
    SplitWriter split{recorder.file->splits, call, size};
    for (int peer = 0; peer < size; ++peer)
      split.set(peer, round, peer == 0 ? std::int64_t{1} << 40 : peer);
  }
  const std::vector<Split> splits = process().trace.splits;
  REQUIRE(splits.size() == 1);
  CHECK(splits[0].order == 40);
  CHECK(splits[0].sent == std::vector<int>(size, 40));
  CHECK(splits[0].expected.front() == -1);
  CHECK(splits[0].expected.back() == size - 1);
}

TEST_CASE_FIXTURE(TestRing,
                  "a thread that listens from before the first step adds no waiting time") {
  ring::Group& group = open("0");
  std::latch listens{1};
  std::latch may_return{1};
  std::jthread listener{[&] {
    const WaitScope wait{&recorder, {.kind = ring::WaitKind::call, .call = all_reduce(group)}};
    listens.count_down();
    may_return.wait();
  }};
  listens.wait();
  { const WaitScope wait{&recorder, {.kind = ring::WaitKind::call, .call = all_reduce(group)}}; }
  may_return.count_down();
  listener.join();
  const std::vector<CallStart> starts = process().trace.starts;
  CHECK(starts.at(0).waited == 0);
  CHECK(starts.at(1).waited > 0);
}

TEST_CASE_FIXTURE(TestRing, "microbatches stop counting as steps at an optimizer's first step") {
  const CallNumber call = all_reduce(open("0"));
  std::uint64_t time = recorder.file->pace.latest.time;
  for (int step = 0; step < 3; ++step) {
    for (int microbatch = 0; microbatch < 4; ++microbatch) {
      note_backward_ends(recorder);
      time += 1'000'000'000;
      note_waited(recorder, {.kind = ring::WaitKind::call, .call = call, .since = time - 1}, time);
    }
    note_optimizer_steps(recorder);
  }
  const std::vector<PaceMark> marks = process().trace.marks;
  CHECK(marks.back().steps == 3);
  CHECK(std::ranges::is_sorted(marks, {}, &PaceMark::steps));
}
