// NCCL's Simple protocol. A connection is a ring of eight buffers, and two counters of steps: the
// sender advances `tail` as it fills buffers, and the receiver `head` as it empties them. The other
// end is the peer's kernel over P2P, and this rank's proxy thread over sockets.
#pragma once

#include <nccl_build.h>

#include <cstddef>
#include <optional>

#include "nccl/fault.h"
#include "nccl/link_faults.h"

namespace device::nccl {

constexpr uint64_t kSteps = 8;
constexpr int kSimpleProtocol = 2;

// One of a kernel's thread blocks. Each channel has its own connections and share of the data.
struct Channel {
  ncclKernelComm& comm;
  unsigned number;
  std::optional<FaultSetting> fault;
  [[nodiscard]] ncclDevChannel& state() const { return comm.channels[number]; }
};

// Data moves in chunks, each cut into slices that take one or more steps.
struct Pace {
  size_t slices_per_chunk;
  size_t steps_per_slice;
};

constexpr Pace kStepByStep{.slices_per_chunk = 1, .steps_per_slice = 1};

class Connection {
 protected:
  Connection(const Channel& channel, ncclConnInfo& info, Pace pace);

  // Waits until the counter is within `slack` steps of the end of this slice. Null if the
  // communicator was aborted first: as on a GPU, the counters then advance without data.
  char* await_buffer(uint64_t* counter, uint64_t slack) const;

  const Channel& channel_;
  ncclConnInfo& info_;
  const size_t steps_per_slice_;
};

// Collectives and transfers have separate connections to a peer.
enum class Purpose { collective = 0, transfer = 1 };

class Receiver : Connection {
 public:
  Receiver(const Channel& channel, int peer, Purpose purpose, Pace pace);

  [[nodiscard]] const char* await_slice() const;
  void release_slice();
};

class Sender : Connection {
 public:
  Sender(const Channel& channel, int peer, Purpose purpose, Pace pace);

  [[nodiscard]] char* await_room();
  void send_slice(size_t bytes);

 private:
  const LinkState link_;
  char* buffer_ = nullptr;
};

}  // namespace device::nccl
