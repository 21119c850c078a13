// Places in libraries that a Python stack may pass through.
#pragma once

#include <cstdint>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

enum class LibraryCode : std::uint8_t {
  c10d,
  creates_store,
  creates_group,
  inits_world,
  destroys_group,
  transfer_batch,
  batch_norm,
  fsdp,
  loader,
  loader_waits,
  loader_fetches,
  multiprocessing,
  queue_feeder,
  exit_handlers,
  futures,
  awaits_future,
  joins_thread,
  joins_threads_at_exit,
};

// The innermost frame that is there, or null.
const Frame* frame_at(const Stack& stack, LibraryCode code);
inline bool is_at(const Stack& stack, LibraryCode code) { return frame_at(stack, code) != nullptr; }

// What the innermost of the user's lines has called.
Stack below_users_line(const Stack& stack);

// "receive", "send" or "poll". pyzmq is compiled, so it may take the native stack to tell.
std::optional<std::string_view> zmq_operation(const Thread& thread);

// Empty if there is no frame, or the local was not read.
std::string local_of(const Frame* frame, const std::string& name);

}  // namespace ddpdiag
