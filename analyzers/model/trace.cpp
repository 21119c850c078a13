#include "analyzers/model/trace.h"

#include <algorithm>
#include <map>

namespace ddpdiag {

CallStart Trace::start_of(const Call& call) const {
  const auto found = std::partition_point(
      starts.begin(), starts.end(), [&](const CallStart& one) { return one.order < call.order; });
  return found != starts.end() && found->order == call.order ? *found : CallStart{};
}

namespace {

int largest_group(const Trace& trace) {
  int size = 0;
  for (const Communicator& communicator : trace.communicators)
    size = std::max(size, communicator.size);
  return size;
}

// Calls whose ends are known can be replayed, which takes several steps of them. Rings keep fewer
// than dumps, since their snapshots travel between hosts.
std::size_t timed_starts_to_keep(const Trace& trace) {
  constexpr int largest_replayed_job = 4096;
  const int size = largest_group(trace);
  const auto is_timed = [](const CallStart& start) { return start.duration > 0; };
  if (size > largest_replayed_job || std::ranges::none_of(trace.starts, is_timed)) return 0;
  return (trace.source == TraceSource::shim ? 1 << 20 : 1 << 23) / size;
}

}  // namespace

std::optional<std::size_t> times_to_keep(const Trace& trace) {
  constexpr int large_job = 64;
  const int size = largest_group(trace);
  if (size <= large_job) return std::nullopt;
  return std::clamp((1 << 20) / size, 12, 64);
}

void forget_old_starts(Trace& trace) {
  std::size_t latest = times_to_keep(trace).value_or(SIZE_MAX);
  if (trace.starts.size() <= latest) return;
  if (const std::size_t count = trace.marks.size(); count > latest) {
    std::vector<PaceMark> marks;
    marks.reserve(latest);
    for (std::size_t kept = 0; kept < latest; ++kept)
      marks.push_back(trace.marks[kept * (count - 1) / (latest - 1)]);
    trace.marks = std::move(marks);
  }
  latest = std::max(latest, timed_starts_to_keep(trace));
  if (trace.starts.size() <= latest) return;
  std::vector<std::uint64_t> needed;
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (const Call& call : *calls) {
        if (call.state != CallState::finished || &call == &calls->front()) {
          needed.push_back(call.order);
        }
      }
    }
  }
  std::map<int, std::uint64_t> latest_of_thread;
  for (const CallStart& start : trace.starts) latest_of_thread[start.thread] = start.order;
  for (const auto& [thread, order] : latest_of_thread) needed.push_back(order);
  std::ranges::sort(needed);
  const std::uint64_t recent = trace.starts[trace.starts.size() - latest].order;
  std::erase_if(trace.starts, [&](const CallStart& start) {
    return start.order < recent && !std::ranges::binary_search(needed, start.order);
  });
  trace.starts.shrink_to_fit();
}

}  // namespace ddpdiag
