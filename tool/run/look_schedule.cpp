#include "tool/run/look_schedule.h"

#include <algorithm>
#include <utility>

#include "analyzers/progress/verdict.h"

namespace ddpdiag {
namespace {

constexpr Seconds shortest_pause = 0.2;
constexpr Seconds first_pause = 0.7;
constexpr Seconds longest_pause = 60;
// The shim's clock is coarse, and a look must find a deadline passed.
constexpr Seconds margin = 0.02;
constexpr Seconds memory = 60;
// Work that makes no call shows only in looks, so a stall's time has this many.
constexpr double looks_for_a_stall = 8;

}  // namespace

Seconds LookSchedule::Patience::at(Seconds now) const {
  return now - ended_at > memory ? least : std::clamp(1.5 * std::ranges::min(ended), least, most);
}

LookSchedule::LookSchedule(Seconds stall, std::vector<Seconds> deadlines)
    : stall_{stall}, deadlines_{std::move(deadlines)} {
  const Seconds most = std::min(likely_deadlock_after - 1, stall);
  const Seconds silence = std::min(stall, longest_pause) / 4;
  patience_[IdlePeriod::Kind::all_wait] = {std::min(proof_after + margin, most), most};
  patience_[IdlePeriod::Kind::wait] = {std::min(inferred_proof_after, most), most};
  patience_[IdlePeriod::Kind::failure] = {std::min(proof_after, most), std::min(proof_after, most)};
  patience_[IdlePeriod::Kind::silence] = {silence, silence};
}

void LookSchedule::learn_from_ended(const std::map<std::uint64_t, IdlePeriod>& lasting,
                                    Seconds now) {
  std::map<IdlePeriod::Kind, Seconds> longest;
  for (const auto& [id, period] : long_periods_) {
    if (!lasting.contains(id)) longest[period.kind] = std::max(longest[period.kind], period.length);
  }
  for (const auto& [kind, length] : longest) {
    has_ended_period_ = true;
    Patience& patience = patience_[kind];
    patience.ended = {patience.ended[1], length};
    patience.ended_at = std::exchange(patience.last_ended_at, now);
  }
}

void LookSchedule::add_progress(const RingProgress& progress, Seconds now) {
  std::map<std::uint64_t, IdlePeriod> lasting;
  next_long_period_.reset();
  for (const IdlePeriod& period : progress.idle_periods) {
    const bool is_known = long_periods_.contains(period.id);
    const Seconds left = patience_[period.kind].at(now) - period.length;
    if (is_known || left <= 0) {
      lasting[period.id] = period;
      has_new_period_ |= !is_known;
    } else if (period.length > left / 4) {  // The waits of a job that moves are far shorter.
      next_long_period_ = std::min(now + left, next_long_period_.value_or(now + left));
    }
  }
  learn_from_ended(lasting, now);
  long_periods_ = std::move(lasting);
  has_new_period_ &= !long_periods_.empty();
  calls_idle_ = progress.idle;
}

void LookSchedule::add_look(std::optional<Seconds> idle, Seconds now) {
  // A job that moves beside an idle thread needs no look before a stall could have passed.
  const bool moves = calls_idle_ < inferred_proof_after && idle < inferred_proof_after;
  const Seconds longest =
      std::clamp(moves ? stall_ : stall_ / looks_for_a_stall, shortest_pause, longest_pause);
  pause_ = std::min(has_new_period_ ? first_pause : 2 * pause_, longest);
  Seconds wait = pause_;
  for (const Seconds deadline : deadlines_) {
    const bool is_near = !moves || has_new_period_;
    if (is_near && idle && *idle < deadline) wait = std::min(wait, deadline - *idle + margin);
  }
  has_new_period_ = has_ended_period_ = false;
  earliest_ = now + shortest_pause;
  due_ = now + wait;
}

void LookSchedule::hurry(Seconds now) { due_ = std::min(due_, now + first_pause); }

bool LookSchedule::is_due(Seconds now) const {
  return now >= earliest_ && !long_periods_.empty() && (has_new_period_ || now >= due_);
}

}  // namespace ddpdiag
