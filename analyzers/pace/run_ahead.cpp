#include "analyzers/pace/run_ahead.h"

#include <algorithm>
#include <cmath>

namespace ddpdiag {
namespace {

// Only then is a step on one rank sure to be a step on all.
bool steps_together(const Job& job) {
  const auto has_transfers = [](const Group& group) {
    return std::ranges::any_of(
        group.ends, [](const GroupEndpoint& end) { return !end.communicator->transfers.empty(); });
  };
  return std::ranges::count(job.groups, "nccl", &Group::backend) > 0 &&
         std::ranges::none_of(job.groups, has_transfers);
}

PacePoint on_reaching(const WaitHistory& history, double steps) {
  const auto next = std::ranges::lower_bound(history.points, steps, {}, &PacePoint::steps);
  if (next == history.points.begin()) return *next;
  if (next == history.points.end()) return history.points.back();
  const PacePoint& last = next[-1];
  return history.at(
      std::lerp(last.time, next->time, (steps - last.steps) / (next->steps - last.steps)));
}

}  // namespace

void hold_back(const Job& job, std::vector<WaitHistory>& histories) {
  constexpr double least_lead = 4;  // In steps.
  if (histories.empty() || !steps_together(job) ||
      !std::ranges::all_of(histories, &WaitHistory::has_steps))
    return;
  const Seconds middle = std::ranges::min_element(histories, {}, &WaitHistory::span)->span() / 2;
  const auto steps_made = [&](const WaitHistory& history) {
    return history.at(middle).steps - history.at(0).steps;
  };
  const WaitHistory slowest = *std::ranges::min_element(histories, {}, steps_made);
  for (WaitHistory& history : histories) {
    if (steps_made(history) < 1.05 * steps_made(slowest) + least_lead) continue;
    std::vector<PacePoint> points;
    Seconds own_time = 0;
    for (const PacePoint& point : slowest.points) {
      const PacePoint own =
          on_reaching(history, history.at(0).steps + point.steps - slowest.at(0).steps);
      own_time = own.time;
      points.push_back({point.time, point.time - own.time + own.waited, point.steps});
    }
    history.points = std::move(points);
    history.time_scale = std::clamp(own_time / slowest.span(), 0.01, 1.0);
  }
}

}  // namespace ddpdiag
