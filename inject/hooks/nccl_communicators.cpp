// Every way to make and end an NCCL communicator, and NCCL's errors.
#include <array>
#include <charconv>

#include "inject/hooks/nccl.h"
#include "inject/record/batch.h"
#include "inject/record/lifecycle.h"

namespace ddpdiag::inject {
namespace {

using ring::GroupState;

constinit thread_local std::array<GroupRef, 16> grouped_creations{};

// NCCL_COMM_ID makes every id the same. Group::ordinal then tells the communicators apart.
std::uint64_t hash_ids(const ncclUniqueId* ids, int count) {
  if (ids == nullptr || count <= 0) return 0;
  return hash_text({ids->internal, sizeof *ids * static_cast<std::size_t>(count)});
}

std::string_view error_text(ncclResult_t result) {
  constexpr std::array texts{"no error",
                             "unhandled CUDA error",
                             "unhandled system error",
                             "internal error",
                             "invalid argument",
                             "invalid usage",
                             "a remote process exited or the network failed",
                             "in progress",
                             "timeout"};
  const auto index = static_cast<std::size_t>(result);
  return index < texts.size() ? texts[index] : "unknown error";
}

// "<hex digits>", or "<parent>/split<n>".
class Name {
 public:
  explicit Name(std::uint64_t lineage) { append(lineage, 16); }
  Name(std::string_view parent, std::uint32_t nth) {
    end_ = std::ranges::copy(parent.substr(0, 40), end_).out;
    end_ = std::ranges::copy(std::string_view{"/split"}, end_).out;
    append(nth, 10);
  }
  Name(const Name&) = delete;

  [[nodiscard]] std::string_view view() const { return {text_, end_}; }

 private:
  void append(std::uint64_t number, int base) {
    end_ = std::to_chars(end_, std::end(text_), number, base).ptr;
  }

  char text_[64] = {};
  char* end_ = text_;
};

struct Birth {
  std::uint64_t lineage = 0;
  int size = 0;
  int group_rank = -1;
  bool is_root = false;  // Made from an id, not from another communicator.
  int device = this_thread().device;
  const void* parent = nullptr;
};

NcclCommunicator begin_communicator(Recorder& recorder, const Entry& entry, const Birth& birth) {
  note_live(ring::nccl_live);
  store(recorder.nccl.seen, true);
  note_hooked_creation(recorder);
  C10dContext& c10d = this_thread().c10d;
  NcclCommunicator made{.lineage = birth.lineage, .device = birth.device, .parent = birth.parent};
  if (c10d.group != nullptr) {
    c10d.reached_peers = true;
    note_route(recorder, c10d.route | ring::makes_communicator);
    made.serves_c10d = true;
    made.is_for_pair = c10d.route == ring::on_pair_communicator;
    made.group = GroupRef::to(c10d.group);
    return made;
  }
  // Without c10d the first communicator is the world. One thread may make several ends of it.
  if (birth.is_root && !load(recorder.groups.has_world)) recorder.nccl.world = birth.lineage;
  const Name name{birth.lineage};
  made.group = GroupRef::to(open_group(recorder, {.name = name.view(),
                                                  .backend = ring::Backend::nccl,
                                                  .is_world = recorder.nccl.world == birth.lineage,
                                                  .size = birth.size,
                                                  .group_rank = birth.group_rank,
                                                  .site = current_site(recorder, entry.caller)}));
  return made;
}

ring::Wait wait_to_create(const ring::Group* group) {
  if (group == nullptr) return {};
  return {.kind = ring::WaitKind::create, .group_serial = group->serial, .site = group->site};
}

ring::Group* own_group(const NcclCommunicator& communicator) {
  return communicator.serves_c10d ? nullptr : communicator.group.get();
}

// A non-blocking creation stays `creating` until it is polled or used.
void end_creation(Recorder& recorder, ring::Group* group, ncclResult_t result) {
  if (group == nullptr || result == ncclInProgress) return;
  if (result == ncclSuccess && batch::in_nccl_group()) {
    const auto free = std::ranges::find(grouped_creations, nullptr, &GroupRef::slot);
    if (free != grouped_creations.end()) *free = GroupRef::to(group);
    return;
  }
  set_group_state(recorder, group, result == ncclSuccess ? GroupState::ready : GroupState::failed);
}

void end_communicator(Recorder& recorder, const NcclCommunicator& made, ncclComm_t* out,
                      ncclResult_t result) {
  if (out == nullptr || !is_accepted(result)) {
    take_hooked_creation(recorder);
    return end_creation(recorder, own_group(made), result);
  }
  // A non-blocking split or shrink returns success at once, and writes its result when it is done.
  const bool later = load(*out) == nullptr && !batch::in_nccl_group();
  end_creation(recorder, own_group(made), later ? ncclInProgress : result);
  bind_communicator(recorder, reinterpret_cast<const void* const*>(out), made);
}

// Before the program can move the results of `parent`'s splits to other variables.
void collect_children(Recorder& recorder, const void* parent) {
  while (const NcclCommunicator* child = bind_finished_child(recorder, parent)) {
    set_group_state(recorder, own_group(*child), GroupState::ready);
  }
}

template <typename Real>
ncclResult_t create(const Entry& entry, ncclComm_t* out, const Birth& birth, Real real) {
  if (was_live_in_parent(ring::cuda_live)) note_inherited_use(entry.function, "CUDA", entry.caller);
  Recorder* started = start_recorder();
  if (started == nullptr) return real();
  const NcclCommunicator made = begin_communicator(*started, entry, birth);
  const WaitScope scope{started, wait_to_create(own_group(made))};
  const ncclResult_t result = real();
  end_communicator(*started, made, out, result);
  return checked(entry, result);
}

Birth from_ids(const ncclUniqueId* ids, int id_count, int size, int rank) {
  return {.lineage = hash_ids(ids, id_count), .size = size, .group_rank = rank, .is_root = true};
}

template <typename Real>
ncclResult_t create_all(const Entry& entry, ncclComm_t* out, int count, const int* devices,
                        Real real) {
  constexpr int max_devices = 32;
  Recorder* started = start_recorder();
  if (started == nullptr || out == nullptr || count < 1 || count > max_devices) return real();
  const std::uint64_t lineage = mix(started->header().started_at, started->header().group_count);
  std::array<NcclCommunicator, max_devices> made{};
  for (int rank = 0; rank < count; ++rank) {
    const int device = devices != nullptr ? devices[rank] : rank;
    made[rank] = begin_communicator(*started, entry, {lineage, count, rank, true, device});
  }
  const ncclResult_t result = real();
  for (int rank = 0; rank < count; ++rank)
    end_communicator(*started, made[rank], out + rank, result);
  return checked(entry, result);
}

// A child's lineage is its parent's, how many children came before it, and what sets it apart.
Birth child_of(NcclCommunicator& parent, const void* pointer, std::uint64_t difference) {
  return {.lineage = mix(mix(parent.lineage, add(parent.children, 1)), difference),
          .device = parent.device,
          .parent = pointer};
}

// Every rank of the parent must call a split, colour or not. That meeting is shown as a group.
ring::Group* open_split(Recorder& recorder, const Entry& entry, const NcclCommunicator& parent) {
  const ring::Group* group = parent.group.get();
  if (group == nullptr) return nullptr;
  const Name name{group->name, parent.children};
  return open_group(recorder, {.name = name.view(),
                               .backend = ring::Backend::nccl,
                               .size = group->size,
                               .group_rank = group->group_rank,
                               .members = Members{*group},
                               .site = current_site(recorder, entry.caller)});
}

template <typename Real>
ncclResult_t split(const Entry& entry, ncclComm_t pointer, int colour, ncclComm_t* out, Real real) {
  NcclCommunicator* parent = communicator_in_use(entry, pointer);
  if (parent == nullptr) return checked(entry, real());
  Recorder& running = *recorder();
  const Birth birth = child_of(*parent, pointer, colour);
  const bool is_member = colour != NCCL_SPLIT_NOCOLOR;
  // c10d may split first and construct the backend afterwards.
  NcclCommunicator made{.lineage = birth.lineage,
                        .group = GroupRef::to(this_thread().c10d.group),
                        .serves_c10d = true,
                        .device = birth.device,
                        .parent = pointer};
  made.is_for_pair = this_thread().c10d.route == ring::on_pair_communicator;
  if (is_member && !parent->serves_c10d) made = begin_communicator(running, entry, birth);
  if (is_member && parent->serves_c10d) note_hooked_creation(running);
  ring::Group* meeting = open_split(running, entry, *parent);
  const WaitScope scope{&running, wait_to_create(meeting)};
  const ncclResult_t result = real();
  set_group_state(running, meeting, is_accepted(result) ? GroupState::closed : GroupState::failed);
  if (is_member) end_communicator(running, made, out, result);
  return checked(entry, result);
}

// The excluded ranks make no call, so a shrink must not count among its parent's children.
// Group::ordinal tells equal shrinks apart. The order of the list does not matter to NCCL.
Birth shrunk(const Entry& entry, ncclComm_t pointer, const int* ranks, int count) {
  const std::span<const int> excluded{ranks,
                                      ranks != nullptr && count > 0 ? std::size_t(count) : 0};
  Birth birth{.parent = pointer};
  for (const int rank : excluded) birth.lineage += mix(1, rank);
  const NcclCommunicator* parent = communicator_in_use(entry, pointer);
  if (parent == nullptr) return birth;
  birth.lineage = mix(parent->lineage, birth.lineage);
  birth.device = parent->device;
  if (const ring::Group* group = parent->group.get(); group != nullptr && group->size > count) {
    const auto is_before = [&](int rank) { return rank < group->group_rank; };
    birth.size = group->size - count;
    birth.group_rank = group->group_rank - int(std::ranges::count_if(excluded, is_before));
  }
  return birth;
}

// Ranks that join know only the id, and the others, but for the root, only the parent.
Birth grown(const Entry& entry, ncclComm_t pointer, int size, const ncclUniqueId* id, int rank) {
  NcclCommunicator* parent = communicator_in_use(entry, pointer);
  return parent != nullptr ? child_of(*parent, pointer, size) : from_ids(id, 1, size, rank);
}

bool note_if_inherited(const Entry& entry, ncclComm_t pointer) {
  Recorder* parents = parent_recorder();
  if (parents == nullptr || parents->nccl.by_pointer.find(key_of(pointer)) == nullptr) return false;
  note_inherited_use(entry.function, "NCCL communicator", entry.caller);
  return true;
}

enum class Handle : std::uint8_t { kept, freed };

template <typename Real>
ncclResult_t close(const Entry& entry, ncclComm_t pointer, Handle handle, Real real) {
  Recorder* running = recorder();
  const NcclCommunicator* known = running ? find_communicator(*running, pointer) : nullptr;
  if (known == nullptr) {
    // Not a gap: an abort may end a creation that another thread has not returned from.
    note_if_inherited(entry, pointer);
    return real();
  }
  ring::Group* group = own_group(*known);
  ring::Wait wait;
  if (group != nullptr) {
    wait = {.kind = ring::WaitKind::close,
            .group_serial = group->serial,
            .site = current_site(*running, entry.caller)};
    set_group_state(*running, group, GroupState::closed);
  }
  if (handle == Handle::freed) running->nccl.by_pointer.erase(key_of(pointer));
  const WaitScope scope{running, wait};
  return real();
}

ncclResult_t note_polled(const Entry& entry, ncclComm_t pointer, const ncclResult_t* state,
                         ncclResult_t result) {
  Recorder* running = recorder();
  if (running == nullptr || result != ncclSuccess || state == nullptr) return result;
  checked(entry, *state);
  if (*state == ncclSuccess) collect_children(*running, pointer);
  const NcclCommunicator* known = find_communicator(*running, pointer);
  ring::Group* group = known != nullptr ? own_group(*known) : nullptr;
  if (group != nullptr && load(group->state) == GroupState::creating) {
    end_creation(*running, group, *state);
  }
  return result;
}

[[gnu::cold, gnu::noinline]] void note_unknown(const Entry& entry, ncclComm_t pointer) {
  if (note_if_inherited(entry, pointer) || this_thread().c10d.group != nullptr) return;
  if (Recorder* started = start_recorder()) started->flag(ring::unknown_nccl_communicator);
}

}  // namespace

ncclResult_t checked(const Entry& entry, ncclResult_t result) noexcept {
  Recorder* running = is_accepted(result) ? nullptr : recorder();
  if (running != nullptr) [[unlikely]] {
    const bool is_refusal = result == ncclInvalidArgument || result == ncclInvalidUsage;
    note_device_error(*running, {entry.function, result, error_text(result), !is_refusal},
                      entry.caller);
  }
  return result;
}

NcclCommunicator* communicator_in_use(const Entry& entry, ncclComm_t pointer) noexcept {
  if (pointer == nullptr) return nullptr;
  Recorder* running = recorder();
  if (NcclCommunicator* known = running ? find_communicator(*running, pointer) : nullptr) {
    return known;
  }
  note_unknown(entry, pointer);
  return nullptr;
}

ring::Wait wait_for_grouped_creations() noexcept {
  return wait_to_create(grouped_creations[0].get());
}

void end_grouped_creations(ncclResult_t result) noexcept {
  Recorder* running = recorder();
  if (running == nullptr || grouped_creations[0].slot == nullptr) return;
  for (const GroupRef& group : std::exchange(grouped_creations, {})) {
    end_creation(*running, group.get(), result);
  }
  if (result == ncclSuccess) collect_children(*running, nullptr);
}

}  // namespace ddpdiag::inject

using namespace ddpdiag::inject;

// clang-format off
DDPDIAG_NCCL_HOOK(ncclCommInitRank, (ncclComm_t* out, int size, ncclUniqueId id, int rank),
                  (out, size, id, rank), create(entry, out, from_ids(&id, 1, size, rank), real))
DDPDIAG_NCCL_HOOK(ncclCommInitRankConfig, (ncclComm_t* out, int size, ncclUniqueId id, int rank, ncclConfig_t* config),
                  (out, size, id, rank, config), create(entry, out, from_ids(&id, 1, size, rank), real))
DDPDIAG_NCCL_HOOK(ncclCommInitRankScalable, (ncclComm_t* out, int size, int rank, int id_count, ncclUniqueId* ids, ncclConfig_t* config),
                  (out, size, rank, id_count, ids, config), create(entry, out, from_ids(ids, id_count, size, rank), real))
DDPDIAG_NCCL_HOOK(ncclCommInitAll, (ncclComm_t* out, int count, const int* devices),
                  (out, count, devices), create_all(entry, out, count, devices, real))
DDPDIAG_NCCL_HOOK(ncclCommSplit, (ncclComm_t comm, int colour, int key, ncclComm_t* out, ncclConfig_t* config),
                  (comm, colour, key, out, config), split(entry, comm, colour, out, real))
DDPDIAG_NCCL_HOOK(ncclCommShrink, (ncclComm_t comm, int* excluded, int count, ncclComm_t* out, ncclConfig_t* config, int flags),
                  (comm, excluded, count, out, config, flags),
                  create(entry, out, shrunk(entry, comm, excluded, count), real))
DDPDIAG_NCCL_HOOK(ncclCommGrow, (ncclComm_t comm, int size, const ncclUniqueId* id, int rank, ncclComm_t* out, ncclConfig_t* config),
                  (comm, size, id, rank, out, config), create(entry, out, grown(entry, comm, size, id, rank), real))

DDPDIAG_NCCL_HOOK(ncclCommFinalize, (ncclComm_t comm), (comm), close(entry, comm, Handle::kept, real))
DDPDIAG_NCCL_HOOK(ncclCommRevoke, (ncclComm_t comm, int flags), (comm, flags), close(entry, comm, Handle::kept, real))
DDPDIAG_NCCL_HOOK(ncclCommDestroy, (ncclComm_t comm), (comm), close(entry, comm, Handle::freed, real))
DDPDIAG_NCCL_HOOK(ncclCommAbort, (ncclComm_t comm), (comm), close(entry, comm, Handle::freed, real))
DDPDIAG_NCCL_HOOK(ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t* state), (comm, state), note_polled(entry, comm, state, real()))
// clang-format on
