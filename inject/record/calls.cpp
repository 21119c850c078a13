#include "inject/record/calls.h"

#include "inject/record/recorder.h"
#include "inject/shared/ring_checks.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

using ring::make_stamp;
using ring::State;

// A key holds its group's slot, so that the counts of a group that is gone can be recognised.
bool is_stale(const ring::File& file, const ring::Count& count, std::uint64_t key) {
  const ring::Group& group = file.groups[key % ring::group_capacity];
  const std::uint32_t serial = load(count.group_serial);
  return serial != 0 && load(group.serial) != serial;
}

[[gnu::cold, gnu::noinline]] ring::Count* claim_count(Recorder& recorder, const ring::Call& call,
                                                      std::uint64_t hash, std::uint64_t key) {
  constexpr std::size_t window = 16;
  ring::File& file = *recorder.file;
  const bool transfer = ring::is_transfer(call.op.kind);
  ring::Count* table = transfer ? file.channels : file.site_counts;
  for (std::size_t probe = 0; probe < 2 * window; ++probe) {
    ring::Count& count = table[(hash + probe % window) % ring::count_capacity];
    const std::uint64_t holder = load(count.key);
    if (holder == key) return &count;
    if (holder != 0 && (probe < window || !is_stale(file, count, holder))) continue;
    if (!replace(count.key, holder, key)) {
      if (load(count.key) == key) return &count;
      continue;
    }
    if (holder != 0) store(count.count, 0);
    count.site = transfer ? 0 : call.site;
    count.peer = call.op.peer;
    count.tag = tag_or_step_of(call);
    count.kind = call.op.kind;
    store(count.group_serial, load(file.groups[call.group].serial));
    return &count;
  }
  recorder.flag(ring::counts_full);
  return nullptr;
}

// The count of the call's site, or of its channel. Null when the table is crowded.
ring::Count* count_for(Recorder& recorder, const ring::Group& group, const ring::Call& call) {
  const bool transfer = ring::is_transfer(call.op.kind);
  const std::uint64_t subject = transfer ? mix(call.op.peer, tag_or_step_of(call)) : call.site;
  const std::uint64_t serial = load(group.serial);
  const std::uint64_t hash = mix(serial << 8 | static_cast<std::uint8_t>(call.op.kind), subject);
  const std::uint64_t key = (hash | 1) * ring::group_capacity + call.group;
  ring::Count* table = transfer ? recorder.file->channels : recorder.file->site_counts;
  ring::Count& first = table[hash % ring::count_capacity];
  return load(first.key) == key ? &first : claim_count(recorder, call, hash, key);
}

std::uint64_t take_seq(Recorder& recorder, ring::Group& group, const ring::Call& call) {
  ring::Count* count = count_for(recorder, group, call);
  this_thread().last_count = count;
  const std::uint64_t nth = count != nullptr ? add(count->count, 1) : 0;
  if (ring::is_transfer(call.op.kind)) return nth;
  const std::uint64_t seq = add(group.collective_count, 1);
  add(group.interval_hashes[ring::interval_of(seq)], interval_share(call.op, seq));
  if (nth == 1) store(count->first_seq, seq);
  if (nth != 0) store(count->last_seq, seq);
  return seq;
}

// A writer that was held up for a whole lap still owns its slot, so that slot is passed over.
CallNumber claim_slot(ring::File& file) {
  for (;;) {
    const CallNumber number = add(file.header.call_count, 1);
    std::uint64_t& stamp = file.calls[number % ring::call_capacity].stamp;
    const std::uint64_t old = load(stamp);
    if (ring::state_of(old) != State::writing && ring::number_of(old) < number &&
        replace(stamp, old, make_stamp(number, State::writing))) {
      return number;
    }
  }
}

// Keeps a pending call's slot from a thread that laps this one, for as long as it lives.
class HeldCall {
 public:
  HeldCall(ring::File& file, CallNumber number)
      : slot_{&file.calls[number % ring::call_capacity]}, number_{number} {
    if (!replace(slot_->stamp, make_stamp(number, State::pending),
                 make_stamp(number, State::writing)))
      slot_ = nullptr;
  }
  HeldCall(const HeldCall&) = delete;
  ~HeldCall() {
    if (slot_ != nullptr) store(slot_->stamp, make_stamp(number_, leaves_as));
  }

  [[nodiscard]] ring::Call* get() const { return slot_; }

  State leaves_as = State::pending;

 private:
  ring::Call* slot_;
  CallNumber number_;
};

}  // namespace

void expect_call(Recorder& recorder, const ring::Group& group) noexcept {
  const ring::File& file = *recorder.file;
  const std::size_t slot = (load(file.header.call_count) + 1) % ring::call_capacity;
  const void* lines[] = {&file.calls[slot],       &file.timings[slot], &file.checks.calls[slot],
                         &group.collective_count, &file.pace,          this_thread().slot,
                         this_thread().last_count};
  for (const void* line : lines) __builtin_prefetch(line, 1);
}

CallNumber begin_call(Recorder& recorder, ring::Group& group, const NewCall& call) noexcept {
  ring::File& file = *recorder.file;
  ThreadState& thread = this_thread();
  ring::Thread* shown = thread_slot(recorder);
  const std::uint64_t time = now();
  // An atomic instruction waits for all earlier stores, so those to cold lines come after them.
  const CallNumber number = claim_slot(file);
  const int tag_or_step =
      ring::is_transfer(call.op.kind) ? call.tag : static_cast<int>(call.model.step);
  const auto group_index = static_cast<std::uint16_t>(&group - file.groups);
  const std::uint64_t seq = call.awaits_peer ? 0
                                             : take_seq(recorder, group,
                                                        {.op = call.op,
                                                         .site = call.site,
                                                         .tag_or_step = tag_or_step,
                                                         .group = group_index});
  ring::Call& slot = file.calls[number % ring::call_capacity];
  store(slot.launch, 0);
  store(slot.time, time);
  ring::Timing& timing = file.timings[number % ring::call_capacity];
  store(timing.duration, 0);
  store(timing.waited, 0);
  slot.op = call.op;
  slot.site = call.site;
  slot.tid = thread.tid;
  const bool is_shaped = call.shape != 0 && tag_or_step == 0;
  if (is_shaped) slot.op.flags |= ring::shaped;
  slot.tag_or_step = is_shaped ? static_cast<std::int32_t>(call.shape) : tag_or_step;
  slot.group = group_index;
  slot.model = call.model.ordinal;
  slot.seq = seq;
  // Before the stamp, after which a thread that has lapped this one may take the slot.
  store(file.checks.calls[number % ring::call_capacity],
        call.awaits_peer ? 0 : check_of(slot, number));
  store(slot.stamp, make_stamp(number, State::pending));

  if (shown != nullptr) shown->communicates = true;
  store(file.header.progress_at, time);
  note_call_begins(recorder, time);
  // The next call would otherwise wait for its slot, which has left the cache since the last lap.
  __builtin_prefetch(&file.calls[(number + 1) % ring::call_capacity], 1);
  thread.last_group = &group;
  thread.last_call_at = time;
  return number;
}

ring::Call* pending_call(Recorder& recorder, CallNumber number) noexcept {
  ring::Call& slot = recorder.file->calls[number % ring::call_capacity];
  return load(slot.stamp) == make_stamp(number, State::pending) ? &slot : nullptr;
}

void end_call(Recorder& recorder, CallNumber number, State state) noexcept {
  std::uint64_t& stamp = recorder.file->calls[number % ring::call_capacity].stamp;
  const bool ended = replace(stamp, make_stamp(number, State::pending), make_stamp(number, state));
  if (!ended || state != State::finished) return;
  const std::uint64_t time = now();
  note_call_finished(recorder, number, time);
  store(recorder.header().progress_at, time);
}

void assign_peer(Recorder& recorder, CallNumber number, int peer) noexcept {
  const HeldCall held{*recorder.file, number};
  ring::Call* call = held.get();
  if (call == nullptr || load(call->seq) != 0) return;
  store(call->op.peer, peer);
  store(call->seq, take_seq(recorder, recorder.file->groups[call->group], *call));
}

void withdraw_call(Recorder& recorder, CallNumber number) noexcept {
  HeldCall held{*recorder.file, number};
  const ring::Call* call = held.get();
  if (call == nullptr) return;
  ring::Group& group = recorder.file->groups[call->group];
  if (!ring::is_transfer(call->op.kind)) {
    // If another thread has taken the next number, this one cannot be given back.
    if (!replace(group.collective_count, call->seq, call->seq - 1)) {
      held.leaves_as = State::failed;
      return;
    }
    add(group.interval_hashes[ring::interval_of(call->seq)], -interval_share(call->op, call->seq));
  }
  ring::Count* count = call->seq != 0 ? count_for(recorder, group, *call) : nullptr;
  if (count != nullptr) add(count->count, -1);
  held.leaves_as = State::withdrawn;
}

void note_route(Recorder& recorder, unsigned flags) noexcept {
  const C10dContext& c10d = this_thread().c10d;
  ring::Call* call = c10d.route != 0 ? pending_call(recorder, c10d.call) : nullptr;
  constexpr unsigned kept = ring::timed | ring::ragged | ring::shaped;
  if (call != nullptr)
    store(call->op.flags, static_cast<std::uint8_t>((call->op.flags & kept) | flags));
}

void bind_work(Recorder& recorder, const void* work, CallNumber number) noexcept {
  if (std::exchange(this_thread().last_work, {work, number}) == std::pair{work, number}) return;
  // A call on a GPU stays pending here, and its end is not learned from its work.
  const auto is_over = [&](const CallNumber& bound) {
    const ring::Call* call = pending_call(recorder, load(bound));
    return call == nullptr || recorder.file->groups[call->group].backend == ring::Backend::nccl;
  };
  if (CallNumber* entry = recorder.calls.by_work.claim(key_of(work), is_over)) {
    store(*entry, number);
  }
}

CallNumber call_of_work(Recorder& recorder, const void* work) noexcept {
  const CallNumber* entry = recorder.calls.by_work.find(key_of(work));
  return entry != nullptr ? load(*entry) : 0;
}

}  // namespace ddpdiag::inject
