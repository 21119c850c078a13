// When a snapshot is worth taking. One costs a thousand times what a look at the rings does.
//
// An idle period is looked at when it has lasted longer than this job's usual ones, and then again
// at growing intervals, and at each moment at which the verdict could change by time alone.
#pragma once

#include <array>
#include <map>

#include "tool/run/ring_progress.h"

namespace ddpdiag {

class LookSchedule {
 public:
  // `deadlines` are the idle times at which something is to be said or done.
  LookSchedule(Seconds stall, std::vector<Seconds> deadlines);

  void add_progress(const RingProgress& progress, Seconds now);
  // `idle` is what the look found.
  void add_look(std::optional<Seconds> idle, Seconds now);
  // The next look comes after the shortest pause.
  void hurry(Seconds now);

  [[nodiscard]] bool is_due(Seconds now) const;
  // The idle periods that the last look was about still last, and no other has become long.
  [[nodiscard]] bool is_unchanged() const { return !has_new_period_ && !has_ended_period_; }
  [[nodiscard]] bool has_ended_period() const { return has_ended_period_; }
  // When the next idle period will have become long, if it lasts.
  [[nodiscard]] std::optional<Seconds> next_event() const { return next_long_period_; }

 private:
  // How long one kind of idle period must last to be looked at. It grows when two in a row end by
  // themselves, as the steps of a slow job do.
  struct Patience {
    Seconds least = 0;
    Seconds most = 0;
    std::array<Seconds, 2> ended{};  // The lengths of the last two.
    Seconds ended_at = 0;            // Of the earlier of them.
    Seconds last_ended_at = 0;

    [[nodiscard]] Seconds at(Seconds now) const;
  };

  void learn_from_ended(const std::map<std::uint64_t, IdlePeriod>& lasting, Seconds now);

  Seconds stall_;
  std::vector<Seconds> deadlines_;
  std::map<IdlePeriod::Kind, Patience> patience_;
  std::map<std::uint64_t, IdlePeriod> long_periods_;
  bool has_new_period_ = false;
  bool has_ended_period_ = false;
  Seconds calls_idle_ = 0;
  Seconds pause_ = 0;
  Seconds earliest_ = 0;
  Seconds due_ = 0;
  std::optional<Seconds> next_long_period_;
};

}  // namespace ddpdiag
