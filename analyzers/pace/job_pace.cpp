#include "analyzers/pace/job_pace.h"

#include <algorithm>
#include <cmath>

#include "analyzers/pace/input_wait.h"
#include "analyzers/pace/run_ahead.h"
#include "analyzers/pace/slowdown_words.h"

namespace ddpdiag {
namespace {

RankPace latest_pace(const WaitHistory& history) {
  constexpr Seconds recent = 5;
  constexpr double recent_steps = 3;
  // From the beginning of one step to that of another, if there are two such.
  const auto& points = history.points;
  const auto beginning_of = [&](auto point) {
    while (point != points.begin() && point[-1].steps == point->steps) --point;
    return point;
  };
  auto last = beginning_of(points.end() - 1);
  auto first = last;
  while (first != points.begin() &&
         (last->time - first->time < recent || last->steps - first->steps < recent_steps))
    first = beginning_of(first - 1);
  // The first point of all may lie anywhere in its step.
  if (first == points.begin()) {
    const auto second = std::ranges::upper_bound(points, first->steps, {}, &PacePoint::steps);
    if (second < last) first = second;
  }
  RankPace pace{history.member->rank};
  const std::vector<PaceMark>& marks = history.member->trace().marks;
  if (history.has_steps) pace.step = std::llround(std::clamp(points.back().steps, 0.0, 1e15));
  if (!marks.empty() && marks.back().steps > 1) pace.step = marks.back().steps;
  if (history.has_steps && last->steps > first->steps) {
    pace.step_time = (last->time - first->time) / (last->steps - first->steps);
  } else {
    last = points.end() - 1;
    first = std::min(last - 1,
                     std::ranges::lower_bound(points, last->time - recent, {}, &PacePoint::time));
  }
  pace.waiting = std::clamp((last->waited - first->waited) / (last->time - first->time), 0.0, 1.0);
  return pace;
}

// The slowdowns of ranks that go at one pace.
class SlowdownFinder {
 public:
  SlowdownFinder(const Job& job, const TiedRanks& ranks) : job_{job}, ranks_{ranks} {}

  std::vector<Slowdown> find() && {
    const Seconds span = std::ranges::min(ranks_, {}, &WaitHistory::span)->span();
    measure(0);
    // The times of calls reach back less far than the sums.
    if (slow_.empty() && has_calls_ && observed_ < span / 2) {
      add_slow_ranks(schedule_of_sums(job_, ranks_, 0));
      std::erase_if(slow_, [](const SlowRanks& slow) { return !slow.period.ended; });
    }
    if (slow_.empty() && !ranks_.front()->member->is_gone()) measure_recent_time();
    std::vector<Slowdown> slowdowns;
    slowdowns.reserve(slow_.size() + 1);
    for (const SlowRanks& slow : slow_) slowdowns.push_back(slow_rank_words(job_, slow, basis_));
    if (uneven_ && uneven_->lost_share >= least_lost_share) {
      slowdowns.push_back(uneven_work_words(
          job_, ranks_, *uneven_, uneven_->rounds > 0 ? basis_ : Basis::samples, !slow_.empty()));
    }
    return slowdowns;
  }

 private:
  // Nothing if the schedule cannot be replayed.
  std::optional<Losses> add_slow_ranks(const Schedule& schedule) {
    const std::optional<Replay> replay = Replay::of(schedule);
    if (!replay) return std::nullopt;
    Losses losses = find_losses(*replay);
    for (const Delay& delay : losses.delays) {
      if (auto slow = slow_ranks_of(schedule, delay, losses.observed))
        slow_.push_back(std::move(*slow));
    }
    basis_ = schedule.basis;
    observed_ = schedule.observed;
    return losses;
  }

  void measure(Seconds from) {
    const std::optional<Schedule> calls = schedule_of_calls(job_, ranks_, from);
    const std::optional<Losses> losses = calls ? add_slow_ranks(*calls) : std::nullopt;
    has_calls_ = losses.has_value();
    if (!losses) add_slow_ranks(schedule_of_sums(job_, ranks_, from));
    if (from > 0) return;
    uneven_ = losses ? losses->uneven : estimate_uneven_work(ranks_, !slow_.empty());
    // No rank can go faster than its loader's workers do.
    for (const WaitHistory* rank : ranks_) {
      if (uneven_)
        uneven_->lost_share = std::min(uneven_->lost_share, 1 - rank->workers_busy_share());
    }
  }

  // In a job that still runs, a recent slowdown counts even if it is a small part of the whole run.
  void measure_recent_time() {
    const std::optional<Seconds> began = recent_onset(ranks_);
    if (!began) return;
    measure(*began);
    for (SlowRanks& slow : slow_) {
      slow.period = {.began = began};
      slow.is_of_recent_time = true;
    }
  }

  const Job& job_;
  const TiedRanks& ranks_;
  std::vector<SlowRanks> slow_;
  std::optional<UnevenWork> uneven_;
  // Of the latest replay.
  Basis basis_ = Basis::samples;
  bool has_calls_ = false;
  Seconds observed_ = 0;
};

}  // namespace

JobPace pace_of(const Job& job, bool is_in_trouble) {
  JobPace pace;
  std::vector<WaitHistory> histories = wait_histories(job);
  for (const WaitHistory& history : histories) pace.ranks.push_back(latest_pace(history));
  hold_back(job, histories);
  const std::vector<TiedRanks> sets = tied_ranks(job, histories);
  if (!sets.empty())
    pace.timeline = timeline_of(*std::ranges::max_element(sets, {}, &TiedRanks::size));
  // A server's ranks wait for the one that waits for requests.
  if (job.members.front().snapshot->allow_idle) return pace;
  // The stacks of a job that hangs show the hang.
  if (is_in_trouble && !histories.empty() && histories.front().basis == Basis::samples) return pace;
  for (const TiedRanks& ranks : sets)
    std::ranges::move(SlowdownFinder{job, ranks}.find(), std::back_inserter(pace.slowdowns));
  TiedRanks all;
  for (const WaitHistory& history : histories) all.push_back(&history);
  if (const std::optional<double> share = input_wait_of(all))
    pace.slowdowns.push_back(input_wait_words(job, all, *share));
  std::ranges::stable_sort(pace.slowdowns, std::greater{}, &Slowdown::lost_share);
  return pace;
}

}  // namespace ddpdiag
