#include "analyzers/pace/job_pace.h"

#include <algorithm>
#include <cmath>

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

}  // namespace

JobPace pace_of(const Job& job, bool /*is_in_trouble*/) {
  JobPace pace;
  std::vector<WaitHistory> histories = wait_histories(job);
  for (const WaitHistory& history : histories) pace.ranks.push_back(latest_pace(history));
  hold_back(job, histories);
  const std::vector<TiedRanks> sets = tied_ranks(job, histories);
  if (sets.empty()) return pace;
  pace.timeline = timeline_of(*std::ranges::max_element(sets, {}, &TiedRanks::size));
  // A server's ranks wait for the one that waits for requests.
  if (job.members.front().snapshot->allow_idle) return pace;
  for (const TiedRanks& ranks : sets) {
    const auto slow = find_slow_ranks(ranks, !ranks.front()->member->is_gone());
    if (slow) pace.slowdowns.push_back(slow_rank_words(job, ranks, *slow));
    if (const auto uneven = find_uneven_work(job, ranks, slow.has_value()))
      pace.slowdowns.push_back(uneven_work_words(job, ranks, *uneven));
  }
  std::ranges::stable_sort(pace.slowdowns, std::greater{}, &Slowdown::lost_share);
  return pace;
}

}  // namespace ddpdiag
