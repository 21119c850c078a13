#include "inject/record/pace.h"

#include "inject/record/recorder.h"

namespace ddpdiag::inject {
namespace {

float seconds_in(std::uint64_t nanoseconds) { return static_cast<float>(nanoseconds) * 1e-9F; }

void grow(std::uint64_t& sum, std::uint64_t amount) { store(sum, load(sum) + amount); }

void write_mark(ring::PaceMark& slot, ring::PaceMark mark) {
  const std::uint64_t time = std::exchange(mark.time, 0);
  store(slot.time, 0);
  std::atomic_thread_fence(std::memory_order_release);
  slot = mark;
  store(slot.time, time);
}

[[gnu::cold, gnu::noinline]] void add_mark(ring::Pace& pace) {
  const std::uint64_t interval = pace.latest.time >> ring::mark_interval_bits;
  const std::uint64_t previous = (pace.next_mark_at >> ring::mark_interval_bits) - 1;
  if (pace.first.time == 0) write_mark(pace.first, pace.latest);
  for (std::uint32_t level = 0; level < ring::mark_levels && interval >> level != previous >> level;
       ++level) {
    write_mark(pace.marks[level][(interval >> level) % ring::marks_per_level], pace.latest);
  }
  pace.next_mark_at = (interval + 1) << ring::mark_interval_bits;
}

void advance(Recorder& recorder, std::uint64_t time) {
  ring::Pace& pace = recorder.file->pace;
  store(pace.latest.time, time);
  if (time >= pace.next_mark_at) [[unlikely]]
    add_mark(pace);
}

// The thread before it may be one that listens, and never stops waiting.
void take_over(ring::Pace& pace) {
  store(pace.tid, this_thread().tid);
  store(pace.is_waiting, false);
}

void add_site_wait(ring::Pace& pace, ring::Site site, std::uint64_t waited) {
  constexpr std::uint32_t window = 8;
  for (std::uint32_t probe = 0; site != 0 && probe < window; ++probe) {
    ring::SiteWait& sum = pace.site_waits[(site + probe) % ring::site_wait_capacity];
    if (sum.site != site && sum.site != 0) continue;
    sum = {site, sum.count + 1, sum.waited + waited};
    return;
  }
}

// A wait for several calls is booked on the last, which every rank picks alike.
CallNumber last_call_of(Recorder& recorder, const ring::Wait& wait) {
  switch (wait.kind) {
    case ring::WaitKind::device:
      return call_with_ticket(recorder, std::ranges::max(wait.tickets));
    case ring::WaitKind::gradients:
      return load(recorder.models.last_gradient_call);
    default:
      return wait.call;
  }
}

}  // namespace

bool sets_pace(const Recorder& recorder) noexcept {
  const ThreadState& thread = this_thread();
  return load(recorder.file->pace.tid) == thread.tid || thread.autograd;
}

void note_call_begins(Recorder& recorder, std::uint64_t time) noexcept {
  ring::Pace& pace = recorder.file->pace;
  if (load(pace.tid) != this_thread().tid) [[unlikely]] {
    const bool is_main = this_thread().tid == recorder.header().pid;
    if (load(pace.tid) == 0 || (is_main && load(pace.latest.steps) == 0)) take_over(pace);
    if (!sets_pace(recorder)) return;
  }
  grow(pace.latest.calls, 1);
  if (!load(pace.is_waiting)) advance(recorder, time);
}

void note_backward_begins(Recorder& recorder) noexcept {
  if (load(recorder.file->pace.tid) != this_thread().tid) take_over(recorder.file->pace);
}

void note_backward_ends(Recorder& recorder) noexcept {
  ModelTables& models = recorder.models;
  const bool is_synchronised = load(models.last_gradient_call) == 0 || load(models.has_reduced);
  if (is_synchronised && !load(models.has_optimizer)) grow(recorder.file->pace.latest.steps, 1);
  store(models.has_reduced, false);
  store(models.has_gradients, true);
}

void note_optimizer_steps(Recorder& recorder) noexcept {
  ModelTables& models = recorder.models;
  std::uint64_t& steps = recorder.file->pace.latest.steps;
  if (load(models.has_optimizer) && !load(models.has_gradients)) return;
  // The backward passes before the first step were its microbatches.
  store(steps, load(models.has_optimizer) ? load(steps) + 1 : 1);
  store(models.has_optimizer, true);
  store(models.has_gradients, false);
}

void note_waited(Recorder& recorder, const ring::Wait& wait, std::uint64_t until) noexcept {
  ring::Pace& pace = recorder.file->pace;
  const std::uint64_t waited = until - wait.since;
  if (wait.kind == ring::WaitKind::device && wait.tickets[0] == 0) {
    grow(pace.latest.on_gpu, waited);
    grow(pace.latest.gpu_waits, 1);
    return advance(recorder, until);
  }
  grow(pace.latest.waited, waited);
  const CallNumber number = last_call_of(recorder, wait);
  if (ring::Timing* timing = timing_of(recorder, number)) {
    store(timing->waited, load(timing->waited) + seconds_in(waited));
    add_site_wait(pace, recorder.file->calls[number % ring::call_capacity].site, waited);
  }
  advance(recorder, until);
}

void note_waited_roughly(Recorder& recorder, std::uint64_t duration) noexcept {
  grow(recorder.file->pace.latest.waited, duration);
}

ring::Timing* timing_of(Recorder& recorder, CallNumber number) noexcept {
  const std::size_t slot = number % ring::call_capacity;
  const bool is_held = ring::number_of(load(recorder.file->calls[slot].stamp)) == number;
  return number != 0 && is_held ? &recorder.file->timings[slot] : nullptr;
}

std::uint64_t finish_time(Recorder& recorder, CallNumber number) noexcept {
  const ring::Timing* timing = timing_of(recorder, number);
  const float duration = timing != nullptr ? load(timing->duration) : 0;
  if (duration <= 0) return 0;
  return load(recorder.file->calls[number % ring::call_capacity].time) +
         static_cast<std::uint64_t>(duration * 1e9F);
}

void note_call_finished(Recorder& recorder, CallNumber number, std::uint64_t time) noexcept {
  if (ring::Timing* timing = timing_of(recorder, number)) {
    const std::uint64_t began = load(recorder.file->calls[number % ring::call_capacity].time);
    store(timing->duration, seconds_in(time - std::min(time, began)));
  }
}

}  // namespace ddpdiag::inject
