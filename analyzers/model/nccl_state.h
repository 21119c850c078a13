// What NCCL's own memory shows of one process: counts and queues, but no history and no lines.
#pragma once

#include <array>
#include <optional>

#include "analyzers/model/machine.h"
#include "analyzers/model/trace.h"

namespace ddpdiag {

// The collectives that NCCL counts, in its order. It runs any other as sends and receives.
inline constexpr std::array nccl_counted_kinds{OpKind::broadcast, OpKind::reduce,
                                               OpKind::all_gather, OpKind::reduce_scatter,
                                               OpKind::all_reduce};

// One end of a one-way connection over the network. NCCL moves data over it in numbered steps.
struct NcclLink {
  int sender = -1;  // Group ranks.
  int receiver = -1;
  int channel = 0;
  bool for_transfers = false;  // Sends and receives have their own connections.
  bool sends = false;          // This is the sender's end.
  std::string interface;       // "eth0", "mlx5_0".
  std::uint64_t steps = 0;     // All that were given to the network, or that came from it.

  // The oldest operation that is unfinished at this end, if there is one.
  bool has_work = false;
  OpKind kind = OpKind::unknown;
  std::uint64_t seq = 0;        // A collective's position, or 0.
  bool gpu_has_begun = false;   // The GPU has given or taken some of its data.
  bool awaits_network = false;  // The network has yet to finish a send or a receive of it.
  bool awaits_gpu = false;      // A receiver holds data that its GPU has not taken.

  bool operator==(const NcclLink&) const = default;
};

// A call that was made and not yet launched, as while NCCL first connects to its peers.
struct NcclTask {
  OpKind kind = OpKind::unknown;
  int peer = -1;  // Of a send or a receive, as a group rank.

  bool operator==(const NcclTask&) const = default;
};

// One rank's end of a communicator.
struct NcclEnd {
  std::string name;  // The 16 hex digits of its hash, which all of its ends share.
  int group_rank = -1;
  int size = 0;
  int device = 0;
  std::string gpu;  // Its PCI address: "0000:3b:00".
  CommunicatorState state = CommunicatorState::ready;
  int result = 0;                     // What ncclCommGetAsyncError would give.
  std::vector<std::uint64_t> counts;  // Launched collectives, by nccl_counted_kinds.
  std::uint64_t launches = 0;         // Changes with every launch, of sends and receives too.
  bool has_graphs = false;            // What a CUDA graph launches is in no count.
  std::vector<NcclTask> unlaunched;
  std::vector<NcclLink> links;
  std::optional<KernelProgress> kernels;
  Seconds still = 0;  // How long all this was seen not to change.

  bool operator==(const NcclEnd&) const = default;
};

struct NcclState {
  std::vector<NcclEnd> ends;
  std::string obstacle;  // Why communicators cannot be read: "libnccl.so.2 is stripped".
  Seconds inside = 0;  // With an obstacle: how long a thread was seen to stay in one NCCL function.
  // Since it was last seen to get on with calls that its ring lacks, if it ever was.
  std::optional<Seconds> unrecorded_idle;
};

}  // namespace ddpdiag
