#include "inject/record/batch.h"

#include "inject/record/recorder.h"

namespace ddpdiag::inject::batch {
namespace {

// Calls with consecutive numbers on one stream, so that an exchange with every peer takes one
// entry.
struct Run {
  CallNumber first;
  StreamKey stream;
  std::uint32_t size;
  std::int32_t device;

  [[nodiscard]] CallNumber end() const { return first + size; }
};

struct Batch {
  Run runs[64];  // Past these, calls are recorded but their completion is not observed.
  std::uint8_t count;
  std::uint8_t assigned;  // The first runs have a stream.
  bool has_new_work;
  int depths[2];
};

constinit thread_local Batch batch{};

int& depth(Holder holder) { return batch.depths[static_cast<int>(holder)]; }

void clear_unless_held() {
  if (!is_open() && !batch.has_new_work) {
    batch.count = 0;
    batch.assigned = 0;
  }
}

template <typename Visitor>
void for_each_call(std::span<const Run> runs, StreamKey stream, Visitor visit) {
  for (const Run& run : runs) {
    if (run.stream != stream) continue;
    for (CallNumber number = run.first; number < run.end(); ++number) visit(number);
  }
}

// Numbers can only be given back last first.
void withdraw_run(Recorder& recorder, const Run& run) {
  for (CallNumber number = run.end(); number-- > run.first;) withdraw_call(recorder, number);
}

// Starts or captures what `runs` holds for the stream of its first. True if it was captured.
bool launch_stream(Recorder& recorder, std::span<const Run> runs) {
  const Run& first = runs.front();
  if (const std::uint32_t capture = capture_of(recorder, first.stream); capture != 0) {
    for_each_call(runs, first.stream,
                  [&](CallNumber call) { capture_call(recorder, capture, call); });
    return true;
  }
  const ring::Launch launch = note_launch(recorder, first.stream, first.device);
  for_each_call(runs, first.stream,
                [&](CallNumber call) { mark_launched(recorder, call, launch); });
  return false;
}

[[gnu::noinline]] void launch_runs(Recorder& recorder, std::span<const Run> runs) {
  bool captured = false;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (std::ranges::count(runs.first(index), runs[index].stream, &Run::stream) > 0) continue;
    captured |= launch_stream(recorder, runs.subspan(index));
  }
  for (std::size_t index = runs.size(); captured && index-- > 0;) {
    if (capture_of(recorder, runs[index].stream) != 0) withdraw_run(recorder, runs[index]);
  }
}

[[gnu::cold, gnu::noinline]] void fail_runs(Recorder& recorder, std::span<const Run> runs) {
  for (const Run& run : runs) {
    for_each_call({&run, 1}, run.stream,
                  [&](CallNumber call) { end_call(recorder, call, ring::State::failed); });
  }
}

void join_last_runs() {
  if (batch.count < 2) return;
  Run& earlier = batch.runs[batch.count - 2];
  const Run& last = batch.runs[batch.count - 1];
  if (earlier.end() != last.first || earlier.stream != last.stream) return;
  earlier.size += last.size;
  batch.assigned = std::min(batch.assigned, --batch.count);
}

}  // namespace

void open(Holder holder) noexcept { ++depth(holder); }

void close(Holder holder) noexcept {
  if (depth(holder) > 0) --depth(holder);
  clear_unless_held();
}

bool in_nccl_group() noexcept { return depth(Holder::nccl_group) > 0; }

bool is_open() noexcept { return depth(Holder::nccl_group) + depth(Holder::c10d) > 0; }

void add(CallNumber call) noexcept {
  join_last_runs();
  if (batch.count < std::size(batch.runs)) batch.runs[batch.count++] = {.first = call, .size = 1};
}

void assign_stream(StreamKey stream, int device) noexcept {
  if (batch.count == 0) return;
  // One c10d call may launch several times. The last launch is the one that ends it.
  const std::size_t first = std::min<std::size_t>(batch.assigned, batch.count - 1);
  for (Run& run : std::span{batch.runs + first, batch.runs + batch.count}) {
    run.stream = stream;
    run.device = device;
  }
  batch.assigned = batch.count;
  batch.has_new_work = true;
}

void launch(Recorder& recorder, bool accepted) noexcept {
  if (depth(Holder::nccl_group) > 0 || !batch.has_new_work) return;
  const Run& first = batch.runs[0];
  // Nearly every batch is one call, outside a graph.
  const bool single = accepted && batch.assigned == 1 && first.size == 1;
  if (!single || !launch_unless_captured(recorder, first.first, first.stream, first.device)) {
    (accepted ? launch_runs : fail_runs)(recorder, {batch.runs, batch.assigned});
  }
  batch.has_new_work = false;
  clear_unless_held();
}

[[gnu::cold, gnu::noinline]] void withdraw(Recorder& recorder) noexcept {
  if (in_nccl_group()) return;
  while (batch.count > 0) withdraw_run(recorder, batch.runs[--batch.count]);
  batch.assigned = 0;
  batch.has_new_work = false;
}

CallNumber first_call() noexcept { return batch.count > 0 ? batch.runs[0].first : 0; }

void forget() noexcept { batch = {}; }

}  // namespace ddpdiag::inject::batch
