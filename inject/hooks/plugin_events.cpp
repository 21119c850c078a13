// Records the calls that the profiler plugin tells of, as the NCCL hooks record theirs.
#include <new>

#include "inject/hooks/nccl.h"
#include "inject/record/batch.h"
#include "inject/record/lifecycle.h"
#include "inject/shared/plugin_interface.h"

namespace ddpdiag::inject {
namespace {

// The wait lasts from one of NCCL's events to another.
struct OpenGroup {
  // Nearly every group is one call, which then needs no batch.
  CallNumber first_call = 0;
  StreamKey first_stream = 0;
  bool is_batch = false;
  WaitScope* wait = nullptr;
  alignas(WaitScope) std::byte room[sizeof(WaitScope)] = {};
};

constinit thread_local OpenGroup open_nccl_group;

bool is_hooked_call() { return this_thread().inside_nccl || this_thread().c10d.group != nullptr; }

void add_to_batch(CallNumber call, StreamKey stream) {
  if (!std::exchange(open_nccl_group.is_batch, true)) batch::open(batch::Holder::nccl_group);
  batch::add(call);
  batch::assign_stream(stream, this_thread().device);
}

void name_place(Recorder& recorder, NcclCommunicator& communicator, const plugin::Place& place) {
  if (place.rank < 0 || communicator.group.slot != nullptr) return;
  char name[16];
  for (std::uint64_t digit = std::size(name), rest = place.hash; digit-- > 0; rest /= 16)
    name[digit] = "0123456789abcdef"[rest % 16];
  ring::Group* group = open_group(recorder, {.name = {name, sizeof name},
                                             .backend = ring::Backend::nccl,
                                             .size = place.size,
                                             .group_rank = place.rank,
                                             .site = current_site(recorder)});
  set_group_state(recorder, group, ring::GroupState::ready);
  communicator.group = GroupRef::to(group);
}

void* open_context(const plugin::Place& place) noexcept {
  Recorder* started = start_recorder();
  if (started == nullptr || take_hooked_creation(*started) || is_hooked_call()) return nullptr;
  note_live(ring::nccl_live);
  // Odd, so that it is no communicator's address, and unlike any that a forked child inherits.
  const std::uint64_t context =
      (started->header().started_at + add(started->nccl.contexts, 1)) << 1 | 1;
  NcclCommunicator* made = started->nccl.by_pointer.claim(context);
  if (made == nullptr) return nullptr;
  *made = {};
  if (place.hides_graphs) store(started->nccl.hides_graphs, true);
  name_place(*started, *made, place);
  return reinterpret_cast<void*>(context);
}

NcclCommunicator* communicator_of(void* context) {
  return recorder() != nullptr ? recorder()->nccl.by_pointer.find(key_of(context)) : nullptr;
}

void close_context(void* context) noexcept {
  const NcclCommunicator* known = communicator_of(context);
  if (known == nullptr) return;
  set_group_state(*recorder(), known->group.get(), ring::GroupState::closed);
  recorder()->nccl.by_pointer.erase(key_of(context));
}

CallNumber begin(Recorder& recorder, const NcclCommunicator& communicator,
                 const plugin::Request& request) {
  ring::Group* group = communicator.group.get();
  if (group == nullptr || request.kind == ring::Kind::unknown || is_hooked_call()) return 0;
  store(recorder.header().nccl_calls, load(recorder.header().nccl_calls) + 1);
  return begin_call(
      recorder, *group,
      {.op = nccl_operation(request.kind, request.count, request.type, request.peer, group->size),
       .site = current_site(recorder),
       .awaits_peer = ring::is_transfer(request.kind) && request.peer < 0});
}

[[gnu::flatten]] std::uint64_t requested(void* context, const plugin::Request& request) noexcept {
  NcclCommunicator* communicator = communicator_of(context);
  if (communicator == nullptr) return 0;
  Recorder& running = *recorder();
  const StreamKey stream = stream_key(request.stream);
  // A captured transfer never learns its peer, and a capture may have been begun out of sight.
  if (request.captured && (ring::is_transfer(request.kind) || capture_of(running, stream) == 0)) {
    running.flag(ring::plugin_misses_graphs);
    store(running.nccl.hides_graphs, true);
    return 0;
  }
  const CallNumber call = begin(running, *communicator, request);
  if (call == 0) return 0;
  follow_last_call(running, *communicator, stream, call);
  OpenGroup& group = open_nccl_group;
  if (group.first_call == 0) {
    group.first_call = call;
    group.first_stream = stream;
    if (!request.captured && !batch::is_open()) return call;
  } else if (!group.is_batch) {
    add_to_batch(group.first_call, group.first_stream);
  }
  add_to_batch(call, stream);
  return call;
}

void peer_known(std::uint64_t call, int peer) noexcept {
  if (Recorder* running = recorder()) assign_peer(*running, call, peer);
}

[[gnu::flatten]] void group_ending() noexcept {
  OpenGroup& group = open_nccl_group;
  if (group.first_call == 0 || group.wait != nullptr) return;
  group.wait = new (group.room) WaitScope{recorder(),
                                          {.kind = ring::WaitKind::batch,
                                           .entering = true,
                                           .call = group.first_call,
                                           .since = this_thread().last_call_at}};
}

[[gnu::flatten]] void group_ended() noexcept {
  OpenGroup& group = open_nccl_group;
  const CallNumber first = std::exchange(group.first_call, 0);
  if (group.wait != nullptr) std::exchange(group.wait, nullptr)->~WaitScope();
  Recorder* running = recorder();
  if (first == 0 || running == nullptr) return;
  if (!std::exchange(group.is_batch, false))
    return void(launch_unless_captured(*running, first, group.first_stream, this_thread().device));
  batch::close(batch::Holder::nccl_group);
  batch::launch(*running, true);
}

void launched(void* context, const plugin::Place& place, const plugin::Request& request) noexcept {
  NcclCommunicator* communicator = communicator_of(context);
  if (communicator == nullptr) return;
  Recorder& running = *recorder();
  name_place(running, *communicator, place);
  // Once there are graphs, NCCL tells of a launch only on the ranks that use the network for it.
  if (load(running.graphs.capture_count) != 0) {
    running.flag(ring::plugin_misses_graphs);
    return running.note_progress();
  }
  // The communicator stands for the stream, so only a wait for the whole device is seen to end it.
  if (const CallNumber call = begin(running, *communicator, request))
    launch_unless_captured(running, call, key_of(communicator), this_thread().device);
}

}  // namespace
}  // namespace ddpdiag::inject

using namespace ddpdiag::inject;

constinit const ddpdiag::plugin::Events ddpdiag_plugin_events{
    open_context, close_context, requested, peer_known, group_ending, group_ended, launched};
