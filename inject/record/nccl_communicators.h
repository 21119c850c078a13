// NCCL communicators by pointer. Their names come from the unique id and the lineage of splits, so
// that they are equal on every rank.
#pragma once

#include "inject/record/groups.h"
#include "inject/record/streams.h"

namespace ddpdiag::inject {

struct NcclCommunicator {
  std::uint64_t lineage;
  GroupRef group;  // Its own, or that of the c10d backend that it serves.
  bool serves_c10d;
  bool is_for_pair;  // c10d made it for the unbatched transfers of two ranks.
  int device;
  std::uint32_t children;  // Splits and grows so far.
  const void* parent;      // Only compared.
  StreamKey last_stream;
  CallNumber last_call;
};

// A non-blocking or grouped split writes its result later, from another thread.
struct ExpectedCommunicator {
  const void* const* result;  // Null for a free slot.
  NcclCommunicator communicator;
};

struct NcclTables {
  HandleMap<NcclCommunicator, 4 * ring::group_capacity> by_pointer;
  ExpectedCommunicator expected[32];
  bool seen;                       // False for good when NCCL is linked statically.
  std::uint64_t world;             // The lineage of the world, in a program without c10d.
  std::uint32_t hooked_creations;  // Those of which the plugin has yet to hear.
  std::uint64_t all_hooked_creations;
  std::uint64_t contexts;  // The communicators that only the plugin has seen.
  bool hides_graphs;       // Any graph may hold calls that the plugin could not record.
};

void note_hooked_creation(Recorder& recorder) noexcept;

// NCCL itself is making a communicator, whoever asked for it. There may be no recorder yet.
void note_any_creation() noexcept;

// A graph that may hold NCCL calls which were not recorded makes progress at each launch.
void note_unrecorded_graph_calls(Recorder& recorder) noexcept;

// NCCL tells the plugin of every new communicator, often on a thread of its own. True if one that
// the hooks saw begin was still to come.
bool take_hooked_creation(Recorder& recorder) noexcept;

// NCCL runs one communicator's kernels in order, whatever their streams.
inline void follow_last_call(Recorder& recorder, NcclCommunicator& communicator, StreamKey stream,
                             CallNumber call) noexcept {
  if (load(communicator.last_stream) != stream) [[unlikely]] {
    note_stream_follows(recorder, stream, load(communicator.last_call));
    store(communicator.last_stream, stream);
  }
  store(communicator.last_call, call);
}

// After a call that creates a communicator has returned. `*result` may still be null.
void bind_communicator(Recorder& recorder, const void* const* result,
                       const NcclCommunicator& communicator) noexcept;

// Binds and returns one child of `parent` (of any, if null) whose result has been written since.
NcclCommunicator* bind_finished_child(Recorder& recorder, const void* parent) noexcept;

// Null if its creation was not seen.
NcclCommunicator* find_communicator(Recorder& recorder, const void* pointer) noexcept;

}  // namespace ddpdiag::inject
