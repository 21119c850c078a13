// As much of NCCL's profiler interface as the plugin reads. NCCL installs no header of it, and
// keeps each numbered version fixed. Descriptions show only their leading fields.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ddpdiag::plugin {

// Bits of the event mask, and the types of events.
enum EventType : std::uint16_t {
  group_launch = 1 << 0,
  collective_launch = 1 << 1,
  transfer_launch = 1 << 2,
  group_request = 1 << 8,
  collective_request = 1 << 9,
  transfer_request = 1 << 10,
};

inline constexpr int state_group_end_begins = 24;

// Functions and data types are numbers in version 1, and names from then on.
template <typename Name>
struct LaunchedCollective {
  std::uint64_t seq;
  Name function;
  const void* buffers[2];
  std::size_t count;
  int root;
  Name type;
};

template <typename Name>
struct LaunchedTransfer {
  Name function;
  const void* buffer;
  Name type;
  std::size_t count;
  int peer;
};

// Versions 1 (NCCL 2.23), 2 (2.24) and 3 (2.26).
template <typename Name>
struct EarlyEvent {
  std::uint8_t type;
  void* parent;
  int rank;
  const char* communicator_name;
  std::uint64_t hash;
  union {
    LaunchedCollective<Name> collective;
    LaunchedTransfer<Name> transfer;
  };
};

// NCCL 2.27.
struct EventV4 {
  std::uint8_t type;
  void* parent;
  int rank;
  union {
    LaunchedCollective<const char*> collective;
    LaunchedTransfer<const char*> transfer;
  };
};

// From NCCL 2.28. Later releases know later versions too, and translate for this one.
struct EventV5 {
  std::uint64_t type;
  void* parent;
  int rank;
  union {
    struct {
      const char* function;
      std::size_t count;
      const char* type;
      int root;
      void* stream;
      bool captured;
    } collective;
    struct {
      const char* function;
      std::size_t count;
      const char* type;
      void* stream;
      bool captured;
    } transfer;
    LaunchedTransfer<const char*> launched_transfer;
  };
};

// Each function returns an ncclResult_t.
template <typename Init, typename Event>
struct Profiler {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, const Event* event);
  int (*stop_event)(void* handle);
  int (*record_event_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

using EarlyInit = int(void** context, int* mask);
using InitV4 = int(void** context, int* mask, const char* name, std::uint64_t hash, int nodes,
                   int size, int rank, void* log);
using InitV5 = int(void** context, std::uint64_t hash, int* mask, const char* name, int nodes,
                   int size, int rank, void* log);

}  // namespace ddpdiag::plugin
