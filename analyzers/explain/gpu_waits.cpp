#include "analyzers/explain/gpu_waits.h"

#include <algorithm>
#include <utility>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/libraries/cuda.h"

namespace ddpdiag {
namespace {

bool add_first_batch(Finding& finding, const WaitEdge& edge) {
  if (edge.call->route != CallRoute::new_group) return false;
  const RankSet outsiders = edge.awaited.without({edge.group->rank_at(edge.call->op.peer)});
  if (outsiders.empty()) return false;
  finding.evidence.push_back(fmt::format(
      "This batch is the first call in {}, so it makes the communicator, which needs {} too.",
      edge.group->label(), outsiders.text()));
  finding.fix =
      "let every rank of the group make a call before the first batch_isend_irecv, such as a "
      "barrier(), or pass device_id to init_process_group.";
  return true;
}

// Without the shim nothing shows that the launch's own stream is free.
bool may_wait_to_load(const WaitEdge& edge) {
  const Blocked& blocked = *edge.blocked;
  const auto launches = [](const Frame& frame) { return is_launch(frame.function); };
  return blocked.doubt == Doubt::loading ||
         (blocked.doubt == Doubt::inferred && is_transfer(edge.call->op.kind) &&
          std::ranges::any_of(blocked.thread->native, launches) &&
          loads_kernels_lazily(*edge.member->process));
}

bool add_lazy_loading(Finding& finding, const WaitEdge& edge) {
  if (edge.blocked == nullptr || !may_wait_to_load(edge)) return false;
  const Stack& place = edge.blocked->thread->python;
  finding.evidence.push_back(fmt::format(
      "Rank {} is stuck in the launch of a kernel at {}. At a kernel's first use CUDA may wait for "
      "the whole device to load it, and so for the {}.",
      edge.member->rank, place_of(place), describe(edge)));
  add_lines(finding, *edge.member, place, 1);
  finding.fix =
      "set CUDA_MODULE_LOADING=EAGER, or run that kernel once before any call is under way.";
  return true;
}

bool add_communicator_order(Finding& finding, const WaitEdge& edge) {
  const Launch& first = edge.call->launch;
  const Communicator& communicator = *edge.end->communicator;
  for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
    const auto later = std::ranges::find_if(*calls, [&](const Call& call) {
      return first.ticket != 0 && call.launch.after == first.ticket &&
             call.route != CallRoute::pair && edge.call->route != CallRoute::pair;
    });
    if (later == calls->end()) continue;
    const Stack& site = edge.member->trace().site(later->site);
    finding.evidence.push_back(fmt::format(
        "NCCL runs a group's calls in order, even on different streams: on rank {} the {} at {} "
        "starts only after the {}.",
        edge.member->rank, name_of(later->op.kind), place_of(site), describe(edge)));
    add_lines(finding, *edge.member, site, 1);
    finding.fix =
        "make these calls in the same order on every rank, asynchronous ones too, or give the "
        "sends and receives a group of their own.";
    return true;
  }
  return false;
}

void add_count_of_late_rank(Finding& finding, const WaitEdge& edge, const GroupEndpoint& late) {
  finding.evidence.push_back(
      fmt::format("NCCL counts {} of rank {} in that group, and {} of rank {}.",
                  counted(late.communicator->collective_count, "collective"), late.rank(),
                  with_commas(edge.end->communicator->collective_count), edge.member->rank));
  if (late.member->process == edge.member->process) {
    finding.summary =
        fmt::format("process {} runs both ranks, and made {} for rank {} but not for rank {}.",
                    late.member->process->pid, describe(edge), edge.member->rank, late.rank());
    finding.fix =
        "make each call for all of the process's GPUs, between ncclGroupStart and ncclGroupEnd.";
  } else if (finding.locations.empty() || finding.locations.front().owner.empty()) {
    finding.evidence.back() +=
        fmt::format(" If rank {} is past that call's line, it has skipped one.", late.rank());
  }
}

// NCCL's memory has counts and errors where a recorder has calls and their lines.
void add_nccl_memory(Finding& finding, const JobFacts& facts) {
  bool wants_count = finding.cause == Cause::rank_blocked || finding.cause == Cause::rank_busy;
  bool wants_error = finding.cause == Cause::rank_absent;
  for (const WaitEdge& edge : facts.graph.edges) {
    if (edge.member->nccl_evidence != NcclEvidence::memory || edge.call == nullptr) continue;
    add_lines(finding, *edge.member, edge.site(), 1);
    if (const auto& error = edge.member->trace().device_error;
        error && std::exchange(wants_error, false)) {
      finding.evidence.push_back(
          fmt::format("On rank {}, NCCL reports: {}.", edge.member->rank, error->message));
    }
    if (!wants_count || is_transfer(edge.call->op.kind)) continue;
    const GroupEndpoint* late = edge.group->end_of(finding.culprits.front());
    if (late == nullptr || !edge.awaited.contains(late->rank())) continue;
    wants_count = false;
    add_count_of_late_rank(finding, edge, *late);
  }
}

}  // namespace

void add_gpu_waits(Finding& finding, const JobFacts& facts) {
  add_nccl_memory(finding, facts);
  for (const WaitEdge& edge : facts.graph.edges) {
    if (edge.call == nullptr || edge.mismatch) continue;
    if (add_first_batch(finding, edge)) return;
    const bool makes_cycle =
        finding.cause == Cause::order_cycle && facts.graph.cycle.contains(edge.member->rank);
    if (makes_cycle && (add_lazy_loading(finding, edge) ||
                        (is_transfer(edge.call->op.kind) && add_communicator_order(finding, edge))))
      return;
  }
}

}  // namespace ddpdiag
