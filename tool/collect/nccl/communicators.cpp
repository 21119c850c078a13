#include "tool/collect/nccl/communicators.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "analyzers/libraries/cuda.h"

namespace ddpdiag {
namespace {

constexpr int max_communicators = 4096;
constexpr int max_communicator_size = 1 << 20;
constexpr std::size_t max_unlaunched = 64;

CommunicatorState state_of(const NcclMemory& nccl, Address comm) {
  const NcclLayout::Comm& at = nccl.layout.comm;
  const auto is_aborted = attempt(
      [&] { return nccl.memory.load<std::uint32_t>(nccl.pointer(at.abort_flag, comm)) != 0; });
  if (is_aborted == true || nccl.number_or_zero(at.destroy_flag, comm) != 0 ||
      nccl.number_or_zero(at.finalize_called, comm) != 0) {
    return CommunicatorState::closed;
  }
  return nccl.number(at.init_state, comm) == 0 ? CommunicatorState::ready
                                               : CommunicatorState::creating;
}

int result_of(const NcclMemory& nccl, Address comm) {
  const auto of_proxy = attempt([&] {
    return nccl.number(nccl.layout.proxy.async_result,
                       nccl.pointer(nccl.layout.comm.proxy_state, comm));
  });
  const auto own = nccl.number_or_zero(nccl.layout.comm.async_result, comm);
  return static_cast<int>(own != 0 ? own : of_proxy.value_or(0));
}

std::vector<std::uint64_t> counts_of(const NcclMemory& nccl, Address comm) {
  const NcclLayout::Comm& at = nccl.layout.comm;
  std::vector<std::uint64_t> counts(nccl_counted_kinds.size());
  // 2.24 and 2.25 count by kind only under a profiler. 2.26 gave the communicator `profiler`.
  if (at.persistent_refs && !at.profiler) {
    counts.push_back(static_cast<std::uint64_t>(nccl.number(at.coll_op_count, comm)));
    return counts;
  }
  for (std::size_t kind = 0; kind < counts.size(); ++kind)
    counts[kind] =
        nccl.memory.load<std::uint64_t>(at.seq_number.in(comm) + kind * sizeof counts[0]);
  return counts;
}

std::vector<NcclTask> unlaunched_tasks(const NcclMemory& nccl, Address comm, int size) {
  const NcclLayout::Planner& at = nccl.layout.planner;
  std::vector<NcclTask> tasks;
  if (nccl.number(at.n_tasks_coll, comm) > 0) {
    Address task = nccl.pointer(at.queued_head, comm);
    if (task == 0) task = nccl.pointer(at.sorted_head, comm);
    tasks.push_back(
        {task == 0 ? OpKind::unknown : nccl_collective(nccl.number(at.task_func, task))});
  }
  if (nccl.number(at.n_tasks_p2p, comm) <= 0) return tasks;
  const Address peers = nccl.pointer(at.peers, comm);
  for (int peer = 0; peer < size && tasks.size() < max_unlaunched; ++peer) {
    const Address queues = peers + peer * at.peer_size;
    if (nccl.pointer(at.send_head, queues) != 0) tasks.push_back({OpKind::send, peer});
    if (nccl.pointer(at.recv_head, queues) != 0) tasks.push_back({OpKind::recv, peer});
  }
  return tasks;
}

}  // namespace

std::vector<Address> listed_communicators(const TargetMemory& memory,
                                          const NcclVariables& variables) {
  std::vector<Address> comms;
  const int count = std::min(memory.load<int>(variables.comm_count), max_communicators);
  for (int slot = 0; slot < count; ++slot) {
    const Address comm = memory.load(memory.load(variables.comms) + slot * sizeof(Address));
    if (comm != 0) comms.push_back(comm);
  }
  return comms;
}

NcclEnd read_nccl_end(const NcclMemory& nccl, Address comm) {
  const NcclLayout::Comm& at = nccl.layout.comm;
  require(nccl.memory.load<std::uint64_t>(comm) == nccl_magic);
  NcclEnd end{
      .name = fmt::format("{:016x}", static_cast<std::uint64_t>(nccl.number(at.comm_hash, comm))),
      .group_rank = static_cast<int>(nccl.number(at.rank, comm)),
      .size = static_cast<int>(nccl.number(at.n_ranks, comm)),
      .device = static_cast<int>(nccl.number_or_zero(at.cuda_dev, comm)),
      .gpu = at.bus_id
                 ? pci_address_of_nccl(static_cast<std::uint64_t>(nccl.number(at.bus_id, comm)))
                 : "",
      .state = state_of(nccl, comm),
      .result = result_of(nccl, comm),
      .launches = static_cast<std::uint64_t>(nccl.number_or_zero(at.op_count, comm)) +
                  static_cast<std::uint64_t>(nccl.number_or_zero(at.reclaim_steps, comm)),
      .has_graphs = nccl.number_or_zero(at.local_persistent_refs, comm) > 0 ||
                    nccl.number_or_zero(at.persistent_refs, comm) > 0};
  require(end.group_rank >= 0 && end.group_rank < end.size && end.size <= max_communicator_size);
  end.counts = counts_of(nccl, comm);
  if (auto tasks = attempt([&] { return unlaunched_tasks(nccl, comm, end.size); }))
    end.unlaunched = std::move(*tasks);
  return end;
}

KernelProgress read_kernel_progress(const NcclMemory& nccl, Address comm) {
  const NcclLayout::Counters& at = nccl.layout.counters;
  const Address block = nccl.pointer(at.block, comm);
  require(block != 0);
  // The first counts are by kind of collective, as in `seqNumber`.
  const auto finished = nccl.memory.load<std::array<std::uint64_t, nccl_counted_kinds.size()>>(
      at.completed_work_count.in(block));
  using Channels = std::array<std::uint64_t, 64>;
  require(at.coll_op_active.size == sizeof(Channels));
  return {std::accumulate(finished.begin(), finished.end(), std::uint64_t{0}),
          nccl.memory.load<Channels>(at.coll_op_active.in(block)) != Channels{}};
}

}  // namespace ddpdiag
