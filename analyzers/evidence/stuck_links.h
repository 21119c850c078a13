// What the queues of NCCL's proxy threads say about the network between a job's ranks.
//
// In a ring every rank soon waits for data, whatever went wrong. But only on a bad link has the
// sender given the network a step that the receiver has asked for and not got.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

struct StuckLink {
  const Member* sender = nullptr;
  const Member* receiver = nullptr;
  const NcclLink* out = nullptr;
  const NcclLink* in = nullptr;
  Seconds still = 0;  // How long both ends were seen not to move.
};

// Data has reached its host, and its GPU has neither taken nor given any.
struct UnstartedGpu {
  const Member* member = nullptr;
  const NcclLink* in = nullptr;  // Null if NCCL's progress counters show it instead.
};

struct NetworkState {
  std::vector<StuckLink> stuck_links;  // One for each sender and receiver, in their order.
  std::vector<UnstartedGpu> unstarted_gpus;
  bool was_read = false;  // On every rank.
  bool has_work = false;  // Some call has yet to send or receive over the network.
  std::string_view obstacle;
};

NetworkState read_network_state(const Job& job);

}  // namespace ddpdiag
