#include "analyzers/pace/steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "analyzers/libraries/call_site.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

constexpr std::uint64_t latest_calls = 2048;
constexpr std::size_t least_recurrence = 3;

struct Recurrence {
  const Call* example = nullptr;
  std::size_t count = 0;
  std::uint64_t first = UINT64_MAX;  // By Call::order.
  std::uint64_t last = 0;
  std::uint64_t shortest_gap = UINT64_MAX;

  // The latest call comes first.
  void add(const Call& call) {
    *this = {&call, count + 1, std::min(first, call.order), std::max(last, call.order),
             count == 0 ? UINT64_MAX : std::min(shortest_gap, first - call.order)};
  }
  // Not in bursts, as the calls of like layers are.
  [[nodiscard]] bool is_regular() const {
    return count >= least_recurrence && 2 * static_cast<double>(shortest_gap) > period();
  }
  [[nodiscard]] double period() const {
    return static_cast<double>(last - first) / static_cast<double>(count - 1);
  }
};

// By group, site, kind, and the size or the peer.
using Recurrences =
    std::map<std::tuple<const Communicator*, SiteId, OpKind, std::int64_t>, Recurrence>;

Recurrences recurrences_of(const Trace& trace, bool by_size) {
  const std::uint64_t newest = trace.starts.back().order;
  Recurrences found;
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (auto call = calls->rbegin();
           call != calls->rend() && call->order + latest_calls > newest; ++call) {
        const Operation& op = call->op;
        const std::int64_t detail = is_transfer(op.kind) ? op.peer : by_size ? op.count : 0;
        found[{&communicator, call->site, op.kind, detail}].add(*call);
      }
    }
  }
  std::erase_if(found, [](const auto& one) { return one.second.count < least_recurrence; });
  return found;
}

// The shortest period among the calls that are regular and pass the test.
std::optional<double> shortest_period(const Recurrences& found, auto passes) {
  std::optional<double> period;
  for (const auto& [key, calls] : found) {
    if (calls.is_regular() && passes(calls))
      period = std::min(period.value_or(INFINITY), calls.period());
  }
  return period;
}

// Gradients are clipped and applied once in a step, however many microbatches it has.
std::optional<double> period_of_optimizer(const Trace& trace, const Recurrences& found) {
  return shortest_period(found, [&](const Recurrence& calls) {
    return std::ranges::any_of(trace.site(calls.example->site), [](const Frame& frame) {
      return holds(frame.function, "clip_grad") || holds(frame.file, "/torch/optim/");
    });
  });
}

// A pipeline has transfers for each microbatch, and collectives that are rarer for each step.
std::optional<double> period_of_pipeline(const Recurrences& found) {
  std::size_t microbatches = 0;
  for (const auto& [key, calls] : found) {
    if (is_transfer(calls.example->op.kind)) microbatches = std::max(microbatches, calls.count);
  }
  return shortest_period(found, [&](const Recurrence& calls) {
    return !is_transfer(calls.example->op.kind) && 3 * calls.count < 2 * microbatches;
  });
}

// Layers may be alike, but some bucket of gradients is reduced just once in a step.
std::optional<double> period_of_gradients(const Trace& trace, const Recurrences& found) {
  std::optional<double> period;
  for (const auto& [key, calls] : found) {
    if (phase_of(trace, *calls.example) == Phase::backward)
      period = std::max(period.value_or(0), calls.period());
  }
  return period;
}

// Most sites are taken to be passed once in a step.
std::optional<double> usual_period(const Recurrences& found) {
  std::vector<double> periods;
  for (const auto& [key, calls] : found) periods.push_back(calls.period());
  if (periods.empty()) return std::nullopt;
  std::ranges::sort(periods);
  return periods[(periods.size() - 1) / 2];
}

}  // namespace

std::optional<double> calls_per_step(const Trace& trace) {
  if (trace.starts.empty()) return std::nullopt;
  const Recurrences by_size = recurrences_of(trace, true);
  std::optional<double> period = period_of_optimizer(trace, by_size);
  if (!period) period = period_of_pipeline(by_size);
  if (!period) period = period_of_gradients(trace, by_size);
  if (!period) period = usual_period(recurrences_of(trace, false));
  return period ? std::optional{std::clamp(*period, 1.0, double{latest_calls})} : std::nullopt;
}

std::uint64_t count_calls(const Trace& trace) {
  std::uint64_t count = 0;
  for (const Communicator& communicator : trace.communicators)
    count += communicator.collective_count + communicator.transfers.size();
  return count;
}

}  // namespace ddpdiag
