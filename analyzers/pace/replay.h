// Runs a schedule forward: how long would the job have taken with these amounts of work?
//
// A meeting is over some time after its last party has arrived: its *transfer time*. That is found
// by a first run with the observed work, from the durations of the calls. So the clocks of two
// hosts are never compared. The method is that of ByteDance's study of stragglers (OSDI 2025).
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzers/pace/schedule.h"

namespace ddpdiag {

class Replay {
 public:
  // Nothing if the schedule cannot be run, or takes much longer than the job did. Its ranks then
  // depend on each other otherwise than it says. It must outlive the replay.
  static std::optional<Replay> of(const Schedule& schedule);

  [[nodiscard]] const Schedule& schedule() const { return *schedule_; }
  // With the observed work, that is the observed time.
  [[nodiscard]] Seconds time_with(const Work& work) const;
  // For each lane, on one clock.
  [[nodiscard]] std::vector<std::vector<float>> ends_of_pieces(const Work& work) const;

 private:
  // Events of one lane that can run one after the other.
  struct Turn {
    std::uint32_t lane = 0;
    std::uint32_t events = 0;
  };
  class FirstRun;

  explicit Replay(const Schedule& schedule) : schedule_{&schedule} {}

  // Calls `note_arrival(lane, time)` at the end of each piece.
  Seconds run(const Work& work, auto note_arrival) const;

  const Schedule* schedule_;
  std::vector<Turn> turns_;
  std::vector<float> transfer_times_;  // By meeting.
  Seconds unexplained_ = 0;            // Observed time that no work or transfer accounts for.
};

}  // namespace ddpdiag
