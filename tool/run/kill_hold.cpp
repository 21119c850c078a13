#include "tool/run/kill_hold.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// For a recovery whose time is not known, such as a watchdog thread's.
constexpr Seconds untimed_recovery_patience = 60;

}  // namespace

bool KillHold::holds(const JobDiagnosis& job, std::span<const std::string> writes, Seconds now) {
  if (state_ == State::unused) began_at_ = now;
  waited_ = now - began_at_;
  const auto recovery = std::ranges::find_if(job.recoveries, [&](const Recovery& one) {
    return one.is_set_up &&
           (one.due_in ? waited_ + *one.due_in <= grace_ : waited_ < untimed_recovery_patience);
  });
  if (!writes.empty()) {
    awaited_ = listed(writes);
  } else if (recovery != job.recoveries.end()) {
    awaited_ = fmt::format("the job to recover ({})", recovery->words);
  } else {
    if (state_ != State::unused) state_ = State::over;
    return false;
  }
  state_ = waited_ < grace_ ? State::holding : State::out_of_time;
  return is_holding();
}

std::string KillHold::note() const {
  switch (state_) {
    case State::unused:
      break;
    case State::holding:
      return fmt::format("The kill waits up to {} for {}.", duration_text(grace_), awaited_);
    case State::over:
      return fmt::format("The kill waited {} for {}.", duration_text(waited_), awaited_);
    case State::out_of_time:
      return fmt::format("The kill waited in vain for {}, up to its limit of {} (--grace).",
                         awaited_, duration_text(grace_));
  }
  return "";
}

}  // namespace ddpdiag
