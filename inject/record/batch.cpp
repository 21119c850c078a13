#include "inject/record/batch.h"

#include "inject/record/recorder.h"

namespace ddpdiag::inject::batch {
namespace {

// Past this many in one group, calls are recorded but their completion is not observed.
constexpr std::size_t capacity = 64;

struct Batch {
  CallNumber calls[capacity];
  StreamKey streams[capacity];
  std::int8_t devices[capacity];
  std::uint8_t count;
  std::uint8_t assigned;  // The first calls have a stream.
  bool has_new_work;
  int depths[2];
};

constinit thread_local Batch batch{};

int& depth(Holder holder) { return batch.depths[static_cast<int>(holder)]; }

void clear_unless_held() {
  if (depth(Holder::nccl_group) == 0 && depth(Holder::c10d) == 0 && !batch.has_new_work) {
    batch.count = 0;
    batch.assigned = 0;
  }
}

void launch_run(Recorder& recorder, std::size_t first, std::size_t end) {
  const std::span<const CallNumber> calls{batch.calls + first, end - first};
  if (const std::uint32_t capture = capture_of(recorder, batch.streams[first]); capture != 0) {
    capture_calls(recorder, capture, calls);
  } else {
    note_launch(recorder, batch.streams[first], batch.devices[first], calls);
  }
}

}  // namespace

void open(Holder holder) noexcept { ++depth(holder); }

void close(Holder holder) noexcept {
  if (depth(holder) > 0) --depth(holder);
  clear_unless_held();
}

bool in_nccl_group() noexcept { return depth(Holder::nccl_group) > 0; }

void add(CallNumber call) noexcept {
  if (batch.count < capacity) batch.calls[batch.count++] = call;
}

void assign_stream(StreamKey stream, int device) noexcept {
  if (batch.count == 0) return;
  // One c10d call may launch several times. The last launch is the one that ends it.
  const std::size_t first = std::min<std::size_t>(batch.assigned, batch.count - 1);
  for (std::size_t index = first; index < batch.count; ++index) {
    batch.streams[index] = stream;
    batch.devices[index] = static_cast<std::int8_t>(device);
  }
  batch.assigned = batch.count;
  batch.has_new_work = true;
}

void launch(Recorder& recorder, bool accepted) noexcept {
  if (depth(Holder::nccl_group) > 0 || !batch.has_new_work) return;
  for (std::size_t first = 0, end = 1; first < batch.assigned; ++end) {
    if (!accepted) end_call(recorder, batch.calls[end - 1], ring::State::failed);
    if (end < batch.assigned && batch.streams[end] == batch.streams[first]) continue;
    launch_run(recorder, first, end);
    first = end;
  }
  batch.has_new_work = false;
  clear_unless_held();
}

void withdraw(Recorder& recorder) noexcept {
  if (in_nccl_group()) return;
  while (batch.count > 0) withdraw_call(recorder, batch.calls[--batch.count]);
  batch.assigned = 0;
  batch.has_new_work = false;
}

CallNumber last_call() noexcept { return batch.count > 0 ? batch.calls[batch.count - 1] : 0; }

void forget() noexcept { batch = {}; }

}  // namespace ddpdiag::inject::batch
