#include <doctest/doctest.h>

#include <random>

#include "tests/inject/test_ring.h"

using namespace ddpdiag;
using namespace ddpdiag::inject;

TEST_CASE("a ring reads up to its last whole call, whenever its process is killed") {
  auto* made = static_cast<std::int64_t*>(mmap(
      nullptr, sizeof(std::int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::mt19937 random{1};
  for (int round = 0; round < 1000; ++round) {
    testing::TestRing ring;
    ring::Group& group = ring.open("0");
    // Every hundredth ring wraps.
    const auto wanted =
        static_cast<std::int64_t>(1 + random() % 64 + (round % 100 == 0 ? ring::call_capacity : 0));
    store(*made, 0);
    {
      const testing::Child writer{[&] {
        for (std::int64_t seq = 1;; ++seq) {
          const CallNumber call = ring.all_reduce(group, seq);
          store(*made, seq);
          const WaitScope waiting{&ring.recorder, {.kind = ring::WaitKind::call, .call = call}};
          end_call(ring.recorder, call, ring::State::finished);
        }
      }};
      while (load(*made) < wanted) sched_yield();
    }

    const SharedList<Call> calls = ring.communicator().collectives;
    REQUIRE(!calls.empty());
    REQUIRE(calls.back().op.count - load(*made) >= 0);
    REQUIRE(calls.back().seq - calls.front().seq + 1 == calls.size());
    REQUIRE(std::ranges::all_of(
        calls, [](const Call& call) { return std::cmp_equal(call.op.count, call.seq); }));
  }
  munmap(made, sizeof(std::int64_t));
}
