#include "tool/system/parallel.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <latch>
#include <vector>

#include "tool/system/file.h"

using namespace ddpdiag;

TEST_CASE("each piece of work is done once, on any number of threads") {
  for (const std::size_t threads : {1, 3, 200}) {
    std::vector<int> times(100);
    const auto count = [&](std::size_t index) { ++times[index]; };
    in_parallel(times.size(), count, threads);
    CHECK(std::ranges::count(times, 1) == 100);
  }
}

TEST_CASE("what any thread throws reaches the caller") {
  std::latch together{3};
  const auto fail = [&](std::size_t /*index*/) {
    together.arrive_and_wait();
    throw Error{"bad"};
  };
  CHECK_THROWS_WITH_AS(in_parallel(3, fail, 3), "bad", Error);
}
