#include "tool/report/perfetto.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/origin.h"
#include "tool/report/phrases.h"

namespace ddpdiag {
namespace {

constexpr std::size_t most_ranks = 64;
constexpr std::size_t most_calls = 1000;  // Of each communicator's collectives, and transfers.

std::span<const Call> latest(const SharedList<Call>& calls) {
  return std::span{calls}.last(std::min(calls.size(), most_calls));
}

// The root cause's culprits first, then its victims, then slow ranks.
std::vector<RankProcess> chosen_ranks(const JobDiagnosis& job) {
  std::vector<RankProcess> ranks = job.ranks;
  for (const Slowdown& slowdown : job.pace.slowdowns)
    std::stable_partition(ranks.begin(), ranks.end(), [&](const RankProcess& rank) {
      return slowdown.culprits.contains(rank.rank);
    });
  if (!job.findings.empty()) {
    for (const RankSet* set : {&job.root_cause().victims, &job.root_cause().culprits}) {
      std::stable_partition(ranks.begin(), ranks.end(),
                            [&](const RankProcess& rank) { return set->contains(rank.rank); });
    }
  }
  ranks.resize(std::min(ranks.size(), most_ranks));
  return ranks;
}

// Hosts' clocks are never compared: each host's snapshot is put at the end of the trace.
Seconds age(const RankProcess& rank, const Call& call) {
  return std::clamp(rank.snapshot->taken_at - rank.process->trace.start_of(call).time, 0.0, 1e8);
}

void for_each_call(const Trace& trace, const Communicator& communicator, auto visit) {
  for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
    for (const Call& call : latest(*calls)) {
      // A log has no times at all. A large job has them only for its latest calls.
      if (trace.starts.empty() || trace.start_of(call).order != 0) visit(call);
    }
  }
}

std::int64_t microseconds(Seconds time) { return std::llround(std::clamp(time, 0.0, 1e8) * 1e6); }

// A call that is still pending lasts to the end of the trace. One whose end is unknown is a point.
struct Slice {
  const Call* call = nullptr;
  std::int64_t made = 0;
  std::int64_t start = 0;
  std::int64_t end = 0;
  bool is_point = false;
  std::size_t row = 0;
};

std::vector<Slice> slices_of(const RankProcess& rank, const Communicator& communicator,
                             Seconds length) {
  const Trace& trace = rank.process->trace;
  std::vector<Slice> slices;
  for_each_call(trace, communicator, [&](const Call& call) {
    const std::int64_t made = microseconds(length - age(rank, call));
    const Seconds duration = trace.start_of(call).duration;
    const bool is_pending = call.state == CallState::pending;
    slices.push_back({&call, made, made,
                      is_pending ? microseconds(length) : made + microseconds(duration),
                      !is_pending && !(duration > 0)});
  });
  std::ranges::stable_sort(slices, {}, [](const Slice& one) { return one.call->order; });
  return slices;
}

// NCCL runs a communicator's collectives one after the other, however far ahead the host queues
// them. A ring times each from its call, and a GPU from its start.
void leave_out_queueing(std::vector<Slice>& slices, bool has_gpu_times) {
  std::int64_t free_at = 0;
  for (Slice& slice : slices) {
    if (is_transfer(slice.call->op.kind) || slice.call->state == CallState::pending) continue;
    slice.start = std::max(slice.made, free_at);
    free_at = slice.end =
        has_gpu_times ? slice.start + (slice.end - slice.made) : std::max(slice.end, slice.start);
  }
}

// Viewers drop a slice that crosses another on its track, so calls that overlap take further rows.
// Pending ones all end together, and may share a row. Returns how many rows there are.
std::size_t assign_rows(std::vector<Slice>& slices) {
  std::ranges::stable_sort(slices, {}, &Slice::start);
  std::vector<const Slice*> latest_in_row{nullptr};
  for (Slice& slice : slices) {
    const auto fits = [&](const Slice* last) {
      return last == nullptr || last->end <= slice.start ||
             (last->call->state == CallState::pending && slice.call->state == CallState::pending);
    };
    slice.row = std::ranges::find_if(latest_in_row, fits) - latest_in_row.begin();
    if (slice.row == latest_in_row.size()) latest_in_row.emplace_back();
    latest_in_row[slice.row] = &slice;
  }
  return latest_in_row.size();
}

std::string name_event(std::string_view kind, int pid, int track, std::string_view name) {
  return fmt::format(R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                     kind, pid, track, json_string(name));
}

std::string call_event(const Trace& trace, int pid, int track, const Slice& slice) {
  const Call& call = *slice.call;
  const bool pending = call.state == CallState::pending;
  return fmt::format(
      R"({{{},"name":"{}","pid":{},"tid":{},"ts":{},"args":{{"seq":{},"operation":"{}",)"
      R"("state":"{}","site":{},"queued_us":{},"waited_us":{}}}}})",
      slice.is_point ? R"("ph":"i","s":"t")"
                     : fmt::format(R"("ph":"X","dur":{})", slice.end - slice.start),
      name_of(call.op.kind), pid, track, slice.start, call.seq, operation_text(call.op),
      pending ? "pending" : (call.state == CallState::failed ? "failed" : "finished"),
      json_string(call_place(trace, call)), slice.start - slice.made,
      microseconds(trace.start_of(call).waited));
}

// Viewers take a track's number for a thread's, so no two ranks may share one.
void add_tracks(std::vector<std::string>& events, const RankProcess& rank, int pid, int& last_track,
                Seconds length) {
  const Trace& trace = rank.process->trace;
  for (const Communicator& communicator : trace.communicators) {
    std::vector<Slice> slices = slices_of(rank, communicator, length);
    if (communicator.backend == "nccl") leave_out_queueing(slices, trace.has_gpu_times);
    const int first_track = last_track + 1;
    const std::string name = fmt::format("{} ({})", name_of(communicator), communicator.backend);
    for (std::size_t row = 0, rows = assign_rows(slices); row < rows; ++row) {
      events.push_back(name_event("thread", pid, ++last_track,
                                  row == 0 ? name : fmt::format("{}, row {}", name, row + 1)));
    }
    for (const Slice& slice : slices)
      events.push_back(call_event(trace, pid, first_track + static_cast<int>(slice.row), slice));
  }
}

}  // namespace

std::string render_perfetto(const Report& report) {
  const JobDiagnosis& job = report.diagnosis.job;
  const std::vector<RankProcess> ranks = chosen_ranks(job);
  Seconds length = 0;
  for (const RankProcess& rank : ranks) {
    for (const Communicator& communicator : rank.process->trace.communicators) {
      for_each_call(rank.process->trace, communicator,
                    [&](const Call& call) { length = std::max(length, age(rank, call)); });
    }
  }
  std::vector<std::string> events;
  int last_track = 1 << 21;  // Above every pid.
  for (const RankProcess& rank : ranks) {
    const int pid = rank.rank + 1;  // Viewers take 0 for the kernel's idle task.
    const std::string& host = rank.snapshot->host;
    const bool culprit = !job.findings.empty() && job.root_cause().culprits.contains(rank.rank);
    events.push_back(name_event("process", pid, 0,
                                fmt::format("rank {}{}{}{}", rank.rank, host.empty() ? "" : " on ",
                                            host, culprit ? " (culprit)" : "")));
    add_tracks(events, rank, pid, last_track, length);
  }
  return fmt::format(
      "{{\"otherData\":{{\"ranks_seen\":{},\"ranks_shown\":{},\"origin\":{}}},\"traceEvents\":[\n{}"
      "\n]}}\n",
      job.ranks.size(), ranks.size(), json_string(origin_line(report)), fmt::join(events, ",\n"));
}

}  // namespace ddpdiag
