#include "tool/run/look_schedule.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "tool/run/pause_clock.h"

using namespace ddpdiag;

namespace {

// Ticks as the watcher does, and returns the lengths at which one idle period was looked at.
std::vector<Seconds> looks_during(LookSchedule& schedule, IdlePeriod period, Seconds start,
                                  Seconds duration) {
  constexpr Seconds tick = 0.05;
  std::vector<Seconds> looks;
  for (int count = 0; count * tick < duration; ++count) {
    period.length = count * tick;
    schedule.add_progress({.idle = period.length, .idle_periods = {period}}, start + period.length);
    if (!schedule.is_due(start + period.length)) continue;
    looks.push_back(period.length);
    schedule.add_look(period.length, start + period.length);
  }
  return looks;
}

}  // namespace

TEST_CASE("ranks that wait beside one that fails are looked at before their launcher ends them") {
  LookSchedule schedule{60, {6, 60}};

  CHECK(looks_during(schedule, {IdlePeriod::Kind::failure, 1}, 1000, 0.4).size() == 1);
}

TEST_CASE("ranks that all wait are looked at soon, then at each deadline, and ever more rarely") {
  LookSchedule schedule{60, {6, 60}};
  const auto looks = looks_during(schedule, {IdlePeriod::Kind::all_wait, 1}, 1000, 120);

  CHECK(looks.front() < 0.5);
  for (const Seconds deadline : {6, 60}) {
    CHECK(std::ranges::any_of(looks,
                              [&](Seconds at) { return at >= deadline && at < deadline + 0.3; }));
  }
  CHECK(looks.size() < 25);
}

TEST_CASE("the steps of a slow job are not looked at once they are known") {
  LookSchedule schedule{60, {6, 60}};
  std::size_t later_looks = 0;
  for (std::uint64_t step = 0; step < 20; ++step) {
    const Seconds start = 1000 + 2.0 * static_cast<double>(step);
    const auto looks = looks_during(schedule, {IdlePeriod::Kind::all_wait, step}, start, 2);
    if (step > 2) later_looks += looks.size();
  }

  CHECK(later_looks == 0);
  CHECK(looks_during(schedule, {IdlePeriod::Kind::all_wait, 99}, 1040, 10).front() < 3.5);
}

TEST_CASE("pauses that overlap are counted once") {
  PauseClock clock;
  clock.add({1, 2});
  clock.add({5, 8});
  clock.add({7, 9});
  clock.add({4, 6});

  const std::vector<Pause> pauses = clock.pauses();
  REQUIRE(pauses.size() == 2);
  CHECK(pauses[1].from == 4);
  CHECK(pauses[1].to == 9);
}
