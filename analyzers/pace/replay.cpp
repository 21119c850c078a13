#include "analyzers/pace/replay.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ddpdiag {
namespace {

// How far a lane has come.
struct Runner {
  const Event* event = nullptr;
  const float* piece = nullptr;
  Seconds program = 0;
  Seconds gpu = 0;

  [[nodiscard]] Seconds time() const { return std::max(program, gpu); }

  // `ready` is when the last party so far has arrived at the event's meeting.
  void advance(Seconds& ready, Seconds transfer_time) {
    const Event& now = *event++;
    if (now.share > 0) program += *piece * now.share;
    if (now.kind == Event::Kind::arrives) {
      if (now.meeting != no_meeting) ready = std::max(ready, time());
      ++piece;
    } else if (now.kind == Event::Kind::waits) {
      program = std::max(time(), ready + transfer_time);
    } else {
      gpu = std::max(gpu, ready + transfer_time);
    }
  }
};

std::vector<Runner> runners_of(const Schedule& schedule, const Work& work) {
  std::vector<Runner> runners;
  runners.reserve(work.size());
  for (std::size_t lane = 0; lane < work.size(); ++lane)
    runners.push_back({schedule.lanes[lane].events.data(), work[lane].data()});
  return runners;
}

Seconds latest_of(const std::vector<Runner>& runners) {
  return std::ranges::max_element(runners, {}, &Runner::time)->time();
}

}  // namespace

// Finds an order in which the events can run, and each meeting's transfer time.
class Replay::FirstRun {
 public:
  explicit FirstRun(Replay& replay)
      : replay_{replay},
        schedule_{replay.schedule()},
        runners_{runners_of(schedule_, schedule_.work)},
        meetings_(schedule_.meetings.size()),
        next_waiters_(runners_.size(), nobody) {
    replay_.transfer_times_.resize(meetings_.size());
    for (std::uint32_t lane = 0; lane < runners_.size(); ++lane) runnable_.push_back(lane);
  }

  // Nothing if lanes are left that wait for each other.
  std::optional<Seconds> run() {
    std::size_t finished = 0;
    // The lane that was woken last goes first, which keeps a few lanes in the processor's cache.
    while (!runnable_.empty()) {
      const std::uint32_t lane = runnable_.back();
      runnable_.pop_back();
      finished += take_turn(lane) ? 1 : 0;
    }
    return finished == runners_.size() ? std::optional{latest_of(runners_)} : std::nullopt;
  }

 private:
  static constexpr std::uint32_t nobody = UINT32_MAX;

  struct Meeting {
    Seconds ready = 0;
    Seconds first_end = INFINITY;  // Ends may be seen late, but never early.
    std::uint32_t arrived = 0;
    std::uint32_t first_waiter = nobody;
  };

  // True if the lane has come to its end.
  bool take_turn(std::uint32_t lane) {
    Runner& runner = runners_[lane];
    const std::vector<Event>& events = schedule_.lanes[lane].events;
    const Event* const first = runner.event;
    const Event* const end = events.data() + events.size();
    while (runner.event != end) {
      const Event& event = *runner.event;
      Meeting& meeting = meetings_[event.meeting];
      const bool arrives = event.kind == Event::Kind::arrives;
      if (!arrives && meeting.arrived < schedule_.meetings[event.meeting].size) {
        next_waiters_[lane] = std::exchange(meeting.first_waiter, lane);
        break;
      }
      runner.advance(meeting.ready, replay_.transfer_times_[event.meeting]);
      if (arrives) note_arrival(lane, event.meeting);
    }
    replay_.turns_.push_back({lane, static_cast<std::uint32_t>(runner.event - first)});
    return runner.event == end;
  }

  void note_arrival(std::uint32_t lane, MeetingId id) {
    const Runner& runner = runners_[lane];
    Meeting& meeting = meetings_[id];
    const float duration =
        schedule_.lanes[lane].durations[runner.piece - schedule_.work[lane].data() - 1];
    if (duration > 0) meeting.first_end = std::min(meeting.first_end, runner.program + duration);
    if (++meeting.arrived != schedule_.meetings[id].size) return;
    replay_.transfer_times_[id] =
        std::min(static_cast<float>(std::max(0.0, meeting.first_end - meeting.ready)),
                 schedule_.meetings[id].longest_transfer);
    for (std::uint32_t next = meeting.first_waiter; next != nobody; next = next_waiters_[next])
      runnable_.push_back(next);
  }

  Replay& replay_;
  const Schedule& schedule_;
  std::vector<Runner> runners_;
  std::vector<Meeting> meetings_;
  std::vector<std::uint32_t> next_waiters_;  // By lane: the next one at the same meeting.
  std::vector<std::uint32_t> runnable_;
};

std::optional<Replay> Replay::of(const Schedule& schedule) {
  constexpr double most_overrun = 1.15;
  Replay replay{schedule};
  const std::optional<Seconds> time = FirstRun{replay}.run();
  if (!time || !(*time > 0 && *time <= most_overrun * schedule.observed)) return std::nullopt;
  // A lane that begins with a long wait is longer by work that the schedule does not hold.
  Seconds shortest = schedule.observed;
  for (const Lane& lane : schedule.lanes) {
    if (schedule.has_calls) shortest = std::min(shortest, lane.to - lane.from);
  }
  replay.unexplained_ = std::max(0.0, shortest - *time);
  return replay;
}

Seconds Replay::run(const Work& work, auto note_arrival) const {
  std::vector<Runner> runners = runners_of(*schedule_, work);
  std::vector<Seconds> ready(transfer_times_.size());
  for (const Turn& turn : turns_) {
    Runner runner = runners[turn.lane];
    for (const Event* const end = runner.event + turn.events; runner.event != end;) {
      const Event& event = *runner.event;
      runner.advance(ready[event.meeting], transfer_times_[event.meeting]);
      if (event.kind == Event::Kind::arrives) note_arrival(turn.lane, runner.program);
    }
    runners[turn.lane] = runner;
  }
  return latest_of(runners);
}

Seconds Replay::time_with(const Work& work) const {
  return run(work, [](std::size_t, Seconds) {}) + unexplained_;
}

std::vector<std::vector<float>> Replay::ends_of_pieces(const Work& work) const {
  std::vector<std::vector<float>> ends(work.size());
  for (std::size_t lane = 0; lane < work.size(); ++lane) ends[lane].reserve(work[lane].size());
  run(work,
      [&](std::size_t lane, Seconds time) { ends[lane].push_back(static_cast<float>(time)); });
  return ends;
}

}  // namespace ddpdiag
