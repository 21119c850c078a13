#include "tool/collect/nccl/nccl_layout.h"

namespace ddpdiag {
namespace {

constexpr std::string_view nccl_units[] = {"transport/net.cc", "transport/net_socket.cc",
                                           "transport/net_ib.cc", "transport/net_ib/init.cc"};

NcclLayout::Comm comm_layout(const DebugTypes& types) {
  const auto field = [&](std::string_view path) { return types.field("ncclComm", path); };
  const std::size_t channel_size = types.size_of("ncclChannel");
  return {.comm_hash = field("commHash"),
          .rank = field("rank"),
          .n_ranks = field("nRanks"),
          .cuda_dev = field("cudaDev"),
          .bus_id = field("busId"),
          .n_nodes = field("nNodes"),
          .init_state = field("initState"),
          .async_result = field("asyncResult"),
          .abort_flag = field("abortFlag"),
          .destroy_flag = field("destroyFlag"),
          .finalize_called = field("finalizeCalled"),
          .seq_number = field("seqNumber"),
          .op_count = field("opCount"),
          .reclaim_steps = field("reclaimSteps"),
          .local_persistent_refs = field("localPersistentRefs"),
          .persistent_refs = field("persistentRefs"),
          .coll_op_count = field("collOpCount"),
          .profiler = field("profiler"),
          .proxy_state = field("proxyState"),
          .shared_res = field("sharedRes"),
          .channel_peers = field("channels.peers"),
          .channel_size = channel_size,
          .max_channels = channel_size == 0 ? 0 : field("channels").size / channel_size};
}

NcclLayout::Planner planner_layout(const DebugTypes& types) {
  const auto of_peer = [&](std::string_view path) {
    return types.field_behind("ncclComm", "planner.peers", path);
  };
  return {.n_tasks_coll = types.field("ncclComm", "planner.nTasksColl"),
          .n_tasks_p2p = types.field("ncclComm", "planner.nTasksP2p"),
          .sorted_head = types.field("ncclComm", "planner.collSorter.head"),
          .queued_head = types.field("ncclComm", "planner.collTaskQueue.head"),
          .task_func = types.field("ncclTaskColl", "func"),
          .peers = types.field("ncclComm", "planner.peers"),
          .send_head = of_peer("sendQueue.head"),
          .recv_head = of_peer("recvQueue.head"),
          .peer_size = of_peer("").size};
}

NcclLayout::Args args_layout(const DebugTypes& types) {
  const auto field = [&](std::string_view path) { return types.field("ncclProxyArgs", path); };
  return {field("subs"),    field("nsubs"), field("state"),
          field("opCount"), field("coll"),  field("next")};
}

NcclLayout::Sub sub_layout(const DebugTypes& types) {
  const auto field = [&](std::string_view path) { return types.field("ncclProxySubArgs", path); };
  return {field("connection"),  field("nsteps"), field("groupSize"),
          field("base"),        field("posted"), field("received"),
          field("transmitted"), field("done"),   field("").size};
}

NcclLayout::Resources resources_layout(const DebugTypes& types, std::string_view type) {
  const auto field = [&](std::string_view path) { return types.field(type, path); };
  return {field("tpRank"),    field("tpRemoteRank"), field("netDev"),
          field("channelId"), field("connIndex"),    field("step")};
}

}  // namespace

std::optional<NcclLayout> read_nccl_layout(const std::string& path) {
  const DebugTypes types{path, nccl_units};
  const auto device = [&](std::string_view type) {
    return NcclLayout::Device{types.field(type, "devName"), types.size_of(type)};
  };
  const NcclLayout layout{
      .comm = comm_layout(types),
      .counters = {types.field("ncclComm", "hostCountersBlock"),
                   types.field("ncclProgressCountersBlock", "completedWorkCount"),
                   types.field("ncclProgressCountersBlock", "collOpActive")},
      .planner = planner_layout(types),
      .proxy = {types.field("ncclSharedResources", "owner"),
                types.field("ncclProxyState", "asyncResult"),
                types.field("ncclProxyState", "progressState.active"),
                types.field("ncclProxyState", "ncclNet"),
                types.field_behind("ncclProxyState", "ncclNet", "name")},
      .args = args_layout(types),
      .sub = sub_layout(types),
      .connection = {types.field("ncclProxyConnection", "send"),
                     types.field("ncclProxyConnection", "tcomm"),
                     types.field("ncclProxyConnection", "transportResources")},
      .send_resources = resources_layout(types, "sendNetResources"),
      .recv_resources = resources_layout(types, "recvNetResources"),
      .connector = {types.field("ncclChannelPeer", "send"),
                    types.field("ncclConnector", "proxyConn.connection"),
                    types.field("ncclConnector", "proxyConn.sameProcess"),
                    types.size_of("ncclConnector")},
      .socket_device = device("ncclNetSocketDev"),
      .ib_device = device("ncclIbMergedDev"),
      .transport_size = types.size_of("ncclTransport")};
  const NcclLayout::Comm& comm = layout.comm;
  const bool is_usable =
      comm.comm_hash && comm.rank && comm.n_ranks && comm.init_state && comm.seq_number;
  return is_usable ? std::optional{layout} : std::nullopt;
}

}  // namespace ddpdiag
