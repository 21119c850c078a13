#include "tool/run/pause_clock.h"

#include <algorithm>
#include <condition_variable>
#include <system_error>
#include <utility>

#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds between_beats = 0.5;
constexpr Seconds shortest_gap = 3 * between_beats;
constexpr std::size_t max_pauses = 256;

}  // namespace

void PauseClock::start() try {
  beat();
  thread_ = std::jthread{[this](const std::stop_token& stop) {
    std::mutex own;
    std::unique_lock lock{own};
    std::condition_variable_any never;
    const std::chrono::duration<Seconds> interval{between_beats};
    while (!never.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) beat();
  }};
} catch (const std::system_error&) {
  return;  // The job may have used up the limit of threads.
}

void PauseClock::add(Pause pause) {
  const std::scoped_lock lock{mutex_};
  while (!pauses_.empty() && pauses_.back().to >= pause.from) {
    pause = {std::min(pause.from, pauses_.back().from), std::max(pause.to, pauses_.back().to)};
    pauses_.pop_back();
  }
  if (pauses_.size() == max_pauses) pauses_.erase(pauses_.begin());
  pauses_.push_back(pause);
}

void PauseClock::beat() {
  const std::scoped_lock lock{mutex_};
  const Seconds now = monotonic_now();
  const Seconds last = std::exchange(last_beat_, now);
  if (last != 0 && now - last > shortest_gap) add({last, now});
}

std::vector<Pause> PauseClock::pauses() {
  const std::scoped_lock lock{mutex_};
  beat();
  return pauses_;
}

}  // namespace ddpdiag
