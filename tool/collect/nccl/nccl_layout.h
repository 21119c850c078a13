// Where one build of NCCL keeps what ddpdiag reads. Members have NCCL's names, in snake case.
#pragma once

#include "tool/collect/nccl/debug_types.h"

namespace ddpdiag {

// The first word of every ncclComm.
inline constexpr std::uint64_t nccl_magic = 0x0280028002800280;

struct NcclLayout {
  struct Comm {
    StructField comm_hash, rank, n_ranks, cuda_dev, bus_id, n_nodes, init_state, async_result,
        abort_flag, destroy_flag, finalize_called, seq_number, op_count, reclaim_steps,
        local_persistent_refs, persistent_refs, coll_op_count, profiler, proxy_state, shared_res,
        channel_peers;
    std::size_t channel_size = 0;
    std::size_t max_channels = 0;
  } comm;

  // From 2.32 on: the host's copy of what the kernels count.
  struct Counters {
    StructField block, completed_work_count, coll_op_active;
  } counters;

  // The calls of an ncclComm that wait to be launched.
  struct Planner {
    StructField n_tasks_coll, n_tasks_p2p, sorted_head, queued_head, task_func, peers, send_head,
        recv_head;
    std::size_t peer_size = 0;
  } planner;

  struct Proxy {
    StructField owner, async_result, active, net, net_name;
  } proxy;

  // An operation that the proxy thread works on. It has a part for each connection.
  struct Args {
    StructField subs, n_subs, state, op_count, coll, next;
  } args;
  struct Sub {
    StructField connection, n_steps, group_size, base, posted, received, transmitted, done;
    std::size_t size = 0;
  } sub;

  struct Connection {
    StructField send, tcomm, transport_resources;
  } connection;
  struct Resources {
    StructField tp_rank, tp_remote_rank, net_dev, channel_id, conn_index, step;
  } send_resources, recv_resources;

  // From an ncclChannelPeer to the proxy's connections that send to that peer.
  struct Connector {
    StructField all, connection, same_process;
    std::size_t size = 0;
  } connector;

  struct Device {
    StructField dev_name;
    std::size_t size = 0;
  } socket_device, ib_device;
  std::size_t transport_size = 0;
};

// Nothing unless the library's debug information describes its communicators. A field that only
// tells more about them may be missing.
std::optional<NcclLayout> read_nccl_layout(const std::string& path);

}  // namespace ddpdiag
