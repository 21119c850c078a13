#include "analyzers/pace/wait_history.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "analyzers/pace/samples.h"
#include "analyzers/pace/steps.h"

namespace ddpdiag {
namespace {

// Ranks that made the same calls share their lists, and are worked out once.
class StepSizes {
 public:
  std::optional<double> of(const Trace& trace) {
    if (trace.communicators.empty()) return std::nullopt;
    const void* calls = trace.communicators.back().collectives.identity();
    if (calls == nullptr || calls != last_calls_) last_ = calls_per_step(trace);
    last_calls_ = calls;
    return last_;
  }

 private:
  const void* last_calls_ = nullptr;
  std::optional<double> last_;
};

bool is_within(const StackSample& sample, std::span<const PaceMark> marks) {
  return marks.empty() || (sample.time >= marks.front().time && sample.time <= marks.back().time);
}

// Of the samples of its training: those that its stacks show waiting, and the shim does not.
double share_of_untimed_waits(const Member& member) {
  const Profile* profile = profile_of(member);
  if (profile == nullptr) return 0;
  const WaitTest is_waiting{member};
  const auto marks = while_stepping(member.trace().marks);
  double all = 0;
  double untimed = 0;
  for (const StackSample& sample : profile->samples) {
    if (!is_within(sample, marks)) continue;
    ++all;
    if (sample.state != SampleState::waiting && is_waiting(sample)) ++untimed;
  }
  return untimed / std::max(all, 1.0);
}

void add_marks(WaitHistory& history, StepSizes& step_sizes) {
  const Trace& trace = history.member->trace();
  if (trace.marks.empty()) return;
  const bool has_backward = trace.marks.back().steps > 1;
  const auto step_size = has_backward ? std::nullopt : step_sizes.of(trace);
  history.has_steps = has_backward || step_size;
  for (const PaceMark& mark : while_stepping(trace.marks)) {
    history.points.push_back({mark.time, waited_until(mark, history.basis),
                              step_size ? static_cast<double>(mark.calls) / *step_size
                                        : static_cast<double>(mark.steps)});
  }
}

void add_samples(WaitHistory& history, StepSizes& step_sizes) {
  const Profile* profile = profile_of(*history.member);
  if (profile == nullptr) return;
  const Trace& trace = history.member->trace();
  const WaitTest is_waiting{*history.member};
  const auto step_size = step_sizes.of(trace);
  history.has_steps = step_size.has_value();
  const auto marks = while_stepping(trace.marks);
  for (const StackSample& sample : profile->samples) {
    if (!is_within(sample, marks)) continue;
    PacePoint point = history.points.empty() ? PacePoint{sample.time} : history.points.back();
    if (is_waiting(sample)) point.waited += sample.time - point.time;
    point.time = sample.time;
    history.points.push_back(point);
  }
  if (!step_size) return;
  // The recorder's buffer may hold less time than was sampled. Before it, calls are taken to have
  // come at the same rate.
  const std::vector<CallStart>& starts = trace.starts;
  const auto held = static_cast<double>(starts.back().order - starts.front().order);
  const double rate = held / std::max(starts.back().time - starts.front().time, 1e-6);
  const auto total = static_cast<double>(count_calls(trace));
  for (PacePoint& point : history.points) {
    const auto next = std::ranges::upper_bound(starts, point.time, {}, &CallStart::time);
    double later =
        next == starts.end() ? 0 : static_cast<double>(starts.back().order - next->order + 1);
    if (next == starts.begin()) later += rate * (next->time - point.time);
    point.steps = std::max(0.0, total - later) / *step_size;
  }
}

void add_call_times(WaitHistory& history, StepSizes& step_sizes) {
  const Trace& trace = history.member->trace();
  const auto step_size = step_sizes.of(trace);
  history.has_steps = step_size.has_value();
  const auto total = static_cast<double>(count_calls(trace));
  Seconds waited = 0;
  Seconds last_duration = 0;
  Seconds covered = 0;  // Calls of the host's may overlap. Those of a GPU's stream take turns.
  for (const CallStart& start : trace.starts) {
    // The transfers of a batch are one kernel.
    if (start.duration <= 0 ||
        (trace.has_gpu_times && std::exchange(last_duration, start.duration) == start.duration &&
         start.time < covered))
      continue;
    const Seconds ahead = trace.has_gpu_times ? 0 : std::max(0.0, covered - start.time);
    const auto later = static_cast<double>(trace.starts.back().order - start.order);
    history.points.push_back({start.time, waited - ahead, (total - later) / step_size.value_or(1)});
    waited += std::max(0.0, start.duration - ahead);
    covered = std::max(covered, start.time + start.duration);
  }
}

// A rank that never synchronises with its GPU waits for it in launches, which cannot be told from
// waits for its peers. So the two are kept apart only if all ranks synchronise alike.
bool synchronise_alike(const Job& job) {
  std::uint64_t fewest = UINT64_MAX;
  std::uint64_t most = 0;
  for (const Member& member : job.members) {
    if (member.trace().marks.empty()) continue;
    fewest = std::min(fewest, member.trace().marks.back().gpu_waits);
    most = std::max(most, member.trace().marks.back().gpu_waits);
  }
  return most > 0 && most - fewest <= most / 10;
}

std::optional<Basis> best_basis(const Job& job) {
  const auto any = [&](auto has) { return std::ranges::any_of(job.members, has); };
  if (any([](const Member& one) { return one.trace().marks.size() > 1; }) &&
      !any([](const Member& one) { return share_of_untimed_waits(one) > most_untimed_share; }))
    return basis_of_marks(job);
  if (any([](const Member& one) { return profile_of(one) != nullptr; })) return Basis::samples;
  if (any([](const Member& one) { return one.trace().has_gpu_times; })) return Basis::gpu_times;
  const std::vector<CallStart>& starts = job.members.front().trace().starts;
  if (std::ranges::any_of(starts, [](const CallStart& one) { return one.duration > 0; }))
    return Basis::call_times;
  return std::nullopt;
}

// Bundles and rings are untrusted.
void keep_rising(std::vector<PacePoint>& points) {
  std::size_t kept = 0;
  for (const PacePoint& point : points) {
    if (std::isfinite(point.time + point.waited + point.steps) &&
        (kept == 0 || point.time > points[kept - 1].time + 1e-6))
      points[kept++] = point;
  }
  points.resize(kept);
}

}  // namespace

// A step shows in the first mark after it, which for the last step may come after a checkpoint.
std::span<const PaceMark> while_stepping(std::span<const PaceMark> marks) {
  if (marks.empty()) return marks;
  const auto first =
      std::ranges::find_if(marks, [](const PaceMark& mark) { return mark.steps > 1; });
  const auto end = std::ranges::find(marks, marks.back().steps, &PaceMark::steps);
  const bool is_training =
      end - first > 1 && (end - 1)->calls - first->calls > marks.back().calls / 4;
  // The ranks come to their first call at different times, and leave it together.
  return is_training ? std::span{first, end} : marks.subspan(marks.size() > 2 ? 1 : 0);
}

Basis basis_of_marks(const Job& job) {
  return synchronise_alike(job) ? Basis::gpu_waits : Basis::host_waits;
}

Seconds waited_until(const PaceMark& mark, Basis basis) {
  return mark.waited + (basis == Basis::host_waits ? mark.on_gpu : 0);
}

RankIndex::RankIndex(const Job& job, const TiedRanks& ranks)
    : members_{job.members.data()}, indices_(job.members.size()) {
  for (std::size_t index = 0; index < ranks.size(); ++index)
    indices_[ranks[index]->member - members_] = index;
}

std::optional<std::size_t> RankIndex::of(const Member* member) const {
  return member != nullptr ? indices_[member - members_] : std::nullopt;
}

PacePoint WaitHistory::at(Seconds time) const {
  const auto next = std::ranges::upper_bound(points, time, {}, &PacePoint::time);
  if (next == points.begin()) return points.front();
  if (next == points.end()) return points.back();
  const PacePoint& last = *(next - 1);
  const double part = (time - last.time) / (next->time - last.time);
  return {time, std::lerp(last.waited, next->waited, part),
          std::lerp(last.steps, next->steps, part)};
}

std::optional<Seconds> WaitHistory::step_time() const {
  const double steps = points.back().steps - at(0).steps;
  return has_steps && steps >= 1 ? std::optional{span() / steps} : std::nullopt;
}

std::span<const StackSample> WaitHistory::samples() const {
  const Profile* profile = profile_of(*member);
  if (profile == nullptr) return {};
  const auto& all = profile->samples;
  const auto first = std::ranges::lower_bound(all, origin, {}, &StackSample::time);
  return {first, std::ranges::upper_bound(first, all.end(), origin + time_scale * span(), {},
                                          &StackSample::time)};
}

double WaitHistory::starved_share() const {
  const std::span<const StackSample> seen = samples();
  if (seen.empty() || seen.back().time <= seen.front().time) return 0;
  return std::clamp(
      (seen.back().starved - seen.front().starved) / (seen.back().time - seen.front().time), 0.0,
      1.0);
}

double WaitHistory::workers_busy_share() const {
  constexpr std::ptrdiff_t fewest_looks = 10;
  const auto busy = std::ranges::count(samples(), WorkerState::fetching, &StackSample::worker);
  const auto all = busy + std::ranges::count(samples(), WorkerState::idle, &StackSample::worker);
  return all < fewest_looks ? 0 : static_cast<double>(busy) / static_cast<double>(all);
}

std::vector<WaitHistory> wait_histories(const Job& job) {
  const std::optional<Basis> basis = best_basis(job);
  if (!basis) return {};
  const bool from_dumps = basis >= Basis::call_times;
  const auto add_points = from_dumps                ? add_call_times
                          : basis == Basis::samples ? add_samples
                                                    : add_marks;
  std::vector<WaitHistory> histories;
  StepSizes step_sizes;
  Seconds shortest = INFINITY;
  for (const Member& member : job.members) {
    WaitHistory history{&member, *basis};
    add_points(history, step_sizes);
    keep_rising(history.points);
    if (history.points.size() < 2) continue;
    shortest = std::min(shortest, history.points.back().time - history.points.front().time);
    histories.push_back(std::move(history));
  }
  // The ranks of a host are sampled together, though one may have been found later.
  std::map<const Snapshot*, Seconds> sampled_from;
  for (const WaitHistory& history : histories) {
    Seconds& from = sampled_from[history.member->snapshot];
    if (basis == Basis::samples) from = std::max(from, history.points.front().time);
  }
  // Dumps end together, and reach back as far as their buffers do.
  for (WaitHistory& history : histories) {
    history.origin =
        from_dumps ? history.points.back().time - shortest
                   : std::max(history.points.front().time, sampled_from[history.member->snapshot]);
    for (PacePoint& point : history.points) point.time -= history.origin;
  }
  std::erase_if(histories, [](const WaitHistory& history) { return history.span() <= 0; });
  return histories;
}

std::vector<TiedRanks> tied_ranks(const Job& job, const std::vector<WaitHistory>& histories) {
  std::vector<std::size_t> leaders(job.members.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](const Member* member) {
    auto index = static_cast<std::size_t>(member - job.members.data());
    while (leaders[index] != index) index = leaders[index] = leaders[leaders[index]];
    return index;
  };
  bool knows_calls = false;
  for (const Group& group : job.groups) {
    const Member* first = nullptr;
    for (const GroupEndpoint& end : group.ends) {
      const std::uint64_t calls =
          end.communicator->collective_count + end.communicator->transfers.size();
      knows_calls |= calls > 1;
      if (calls < least_recurring_calls) continue;
      if (first == nullptr) first = end.member;
      leaders[leader_of(end.member)] = leader_of(first);
    }
  }
  std::map<std::size_t, TiedRanks> sets;
  for (const WaitHistory& history : histories)
    sets[knows_calls ? leader_of(history.member) : 0].push_back(&history);
  std::vector<TiedRanks> tied;
  for (auto& [leader, ranks] : sets) {
    if (ranks.size() > 1) tied.push_back(std::move(ranks));
  }
  return tied;
}

}  // namespace ddpdiag
