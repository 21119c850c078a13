#include "inject/record/nccl_communicators.h"

#include <sys/uio.h>
#include <unistd.h>

#include "inject/record/recorder.h"

namespace ddpdiag::inject {
namespace {

constinit std::uint64_t all_creations = 0;

NcclCommunicator* bind(Recorder& recorder, const void* pointer, const NcclCommunicator& made) {
  NcclCommunicator* entry = recorder.nccl.by_pointer.claim(key_of(pointer));
  if (entry != nullptr) *entry = made;
  return entry;
}

// The program may have freed the variable since, so the kernel does the reading.
const void* read_result(const void* const* result) {
  const KeptErrno kept;
  const void* value = nullptr;
  const iovec local{static_cast<void*>(&value), sizeof value};
  const iovec remote{const_cast<void*>(static_cast<const void*>(result)), sizeof value};
  process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  return value;
}

template <typename Predicate>
[[gnu::cold, gnu::noinline]] NcclCommunicator* bind_expected(Recorder& recorder,
                                                             Predicate is_wanted,
                                                             const void* only) {
  for (ExpectedCommunicator& expected : recorder.nccl.expected) {
    const void* const* result = load(expected.result);
    if (result == nullptr || !is_wanted(expected.communicator)) continue;
    const void* pointer = read_result(result);
    if (pointer == nullptr || (only != nullptr && pointer != only)) continue;
    const NcclCommunicator made = expected.communicator;
    if (replace(expected.result, result, nullptr)) return bind(recorder, pointer, made);
  }
  return nullptr;
}

}  // namespace

void note_hooked_creation(Recorder& recorder) noexcept {
  add(recorder.nccl.hooked_creations, 1);
  add(recorder.nccl.all_hooked_creations, 1);
}

void note_any_creation() noexcept { add(all_creations, 1); }

void note_unrecorded_graph_calls(Recorder& recorder) noexcept {
  NcclTables& nccl = recorder.nccl;
  if (load(nccl.hides_graphs)) recorder.flag(ring::plugin_misses_graphs);
  if (load(nccl.hides_graphs) ||
      load(all_creations) > load(nccl.all_hooked_creations) + load(nccl.contexts))
    recorder.note_progress();
}

bool take_hooked_creation(Recorder& recorder) noexcept {
  std::uint32_t& creations = recorder.nccl.hooked_creations;
  for (std::uint32_t left = load(creations); left != 0; left = load(creations)) {
    if (replace(creations, left, left - 1)) return true;
  }
  return false;
}

void bind_communicator(Recorder& recorder, const void* const* result,
                       const NcclCommunicator& communicator) noexcept {
  if (const void* pointer = load(*result)) {
    bind(recorder, pointer, communicator);
    return;
  }
  for (ExpectedCommunicator& expected : recorder.nccl.expected) {
    if (load(expected.result) == result || replace(expected.result, nullptr, result)) {
      expected.communicator = communicator;
      return;
    }
  }
}

NcclCommunicator* bind_finished_child(Recorder& recorder, const void* parent) noexcept {
  const auto is_child = [&](const NcclCommunicator& made) {
    return !parent || made.parent == parent;
  };
  return bind_expected(recorder, is_child, nullptr);
}

NcclCommunicator* find_communicator(Recorder& recorder, const void* pointer) noexcept {
  if (pointer == nullptr) return nullptr;
  if (NcclCommunicator* known = recorder.nccl.by_pointer.find(key_of(pointer))) return known;
  const auto any = [](const NcclCommunicator&) { return true; };
  return bind_expected(recorder, any, pointer);
}

}  // namespace ddpdiag::inject
