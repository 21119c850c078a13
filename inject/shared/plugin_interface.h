// What the NCCL profiler plugin tells the shim. The two are built and installed together.
//
// The plugin is a library of its own because the shim's symbols come before all others: with
// ncclProfiler_v5 among them, it would be found in place of a user's plugin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "inject/shared/ring_format.h"

namespace ddpdiag::plugin {

inline constexpr const char* library_name = "libddpdiag-nccl.so";

struct Place {
  std::uint64_t hash = 0;     // NCCL's commHash, equal on every rank.
  int size = 0;               // 0 if unknown.
  int rank = -1;              // -1 while the whole place is unknown.
  bool hides_graphs = false;  // Before 2.28 NCCL does not tell of the calls that it captures.
};

struct Request {
  ring::Kind kind = ring::Kind::unknown;
  std::size_t count = 0;
  int type = -1;  // An ncclDataType_t.
  int peer = -1;  // The root, or a transfer's other end if that is known yet.
  const void* stream = nullptr;
  bool captured = false;
};

// A communicator is named by the context that `open` gave it.
struct Events {
  // Null for a communicator that the hooks know, whose calls they record.
  void* (*open)(const Place& place) noexcept;
  void (*close)(void* context) noexcept;

  // From NCCL 2.28: on the calling thread, before anything can block. Returns the call's number.
  std::uint64_t (*requested)(void* context, const Request& request) noexcept;
  void (*peer_known)(std::uint64_t call, int peer) noexcept;
  void (*group_ending)() noexcept;
  void (*group_ended)() noexcept;

  // Before 2.28 a call is told only once it is launched, and without its stream.
  void (*launched)(void* context, const Place& place, const Request& request) noexcept;
};

}  // namespace ddpdiag::plugin

extern "C" [[gnu::visibility("default")]] const ddpdiag::plugin::Events ddpdiag_plugin_events;
