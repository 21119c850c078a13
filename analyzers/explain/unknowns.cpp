#include "analyzers/explain/unknowns.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/explain/process_stacks.h"
#include "analyzers/job/agent.h"
#include "analyzers/job/startup.h"

namespace ddpdiag {
namespace {

std::string unread_nccl(const Process& process) {
  if (!process.nccl || process.nccl->obstacle.empty()) return {};
  return fmt::format("NCCL's communicators cannot be read, so only stacks were seen: {}.",
                     process.nccl->obstacle);
}

std::string nccl_gap(const Member& member) {
  if (member.nccl_world.is_guess) {
    return "It holds no communicator. It runs the same program as the other ranks, so it was taken "
           "for a rank that they lack.";
  }
  if (member.nccl_evidence == NcclEvidence::stacks) {
    return unread_nccl(*member.process) + (member.process->nccl->obstacle.empty() ? "" : " ") +
           "Its call is taken to be one of all ranks.";
  }
  return has_history(member.process->trace) ? "" : unread_nccl(*member.process);
}

void add_gaps(std::vector<std::string>& unknowns, const Job& job) {
  constexpr std::size_t max_gaps = 8;
  std::map<std::string, RankSet> ranks_by_gap;
  for (const Member& member : job.members) {
    for (const std::string& gap : member.process->gaps) ranks_by_gap[gap].insert(member.rank);
    if (std::string gap = nccl_gap(member); !gap.empty()) ranks_by_gap[gap].insert(member.rank);
  }
  for (const auto& [gap, ranks] : ranks_by_gap) {
    if (unknowns.size() < max_gaps)
      unknowns.push_back(fmt::format("{}: {}", capitalised(ranks.text()), gap));
  }
}

// Two lists of ranks read as pairs only if the world keeps their order.
std::string own_numbers_of(std::span<const Member* const> members) {
  if (std::ranges::is_sorted(members, {}, &Member::own_rank)) {
    RankSet here;
    RankSet there;
    for (const Member* member : members) {
      here.insert(member->rank);
      there.insert(member->own_rank);
    }
    return fmt::format("{} here {} {} in {} own.", capitalised(here.text()), here.verb("is", "are"),
                       there.text(), here.verb("its", "their"));
  }
  constexpr std::size_t max_pairs = 8;
  const std::size_t shown = std::min(max_pairs, members.size());
  std::string text =
      fmt::format("Rank {} here is rank {} in its own", members[0]->rank, members[0]->own_rank);
  for (const Member* member : members.subspan(1, shown - 1))
    text += fmt::format(", {} is {}", member->rank, member->own_rank);
  if (shown < members.size()) text += fmt::format(", ... ({} in all)", members.size());
  return text + '.';
}

// A rank's own log shows the number that it has in its latest world.
void add_other_numbers(std::vector<std::string>& unknowns, const Job& job) {
  std::map<int, std::vector<const Member*>> by_world;
  for (const Member& member : job.members) {
    if (member.rank != member.own_rank) by_world[member.world_id].push_back(&member);
  }
  for (const auto& [world, members] : by_world)
    unknowns.push_back("The job has several worlds. " + own_numbers_of(members));
}

// PyTorch's recorder has no steps, models, forks or old calls.
const char* possible_without_shim(Cause cause) {
  switch (cause) {
    case Cause::uneven_steps:
    case Cause::skipped_collective:
      return "uneven-steps, skipped-collective, unused-parameters, or a drift that began before "
             "the oldest recorded call";
    case Cause::collective_mismatch:
      return "collective-mismatch, interleaved-models or unused-parameters";
    case Cause::order_cycle:
      return "order-cycle, or a collective-mismatch between a send and its receive";
    default:
      return nullptr;
  }
}

}  // namespace

std::vector<std::string> unknowns_of(const JobFacts& facts, const JobDiagnosis& diagnosis) {
  const Job& job = facts.job;
  std::vector<std::string> unknowns;
  if (const RankSet unseen = job.unseen_ranks(); !unseen.empty()) {
    unknowns.push_back(fmt::format("{} {} not seen, so the cause may lie there.",
                                   capitalised(unseen.text()), unseen.verb("was", "were")));
  }
  if (job.is_assumed && facts.is_in_trouble() && std::ranges::any_of(job.members, is_established)) {
    unknowns.emplace_back(
        "These hosts were not seen to share a store or a connection, so they may be of different "
        "jobs, and nothing is proven.");
  }
  if (facts.is_in_trouble()) add_other_numbers(unknowns, job);
  const Member& first = job.members.front();
  const char* possible =
      diagnosis.findings.empty() ? nullptr : possible_without_shim(diagnosis.root_cause().cause);
  if (possible != nullptr && first.trace().source != TraceSource::shim) {
    unknowns.push_back(fmt::format(
        "Without the shim the cause may be {}. `ddpdiag run` tells them apart.", possible));
  }
  const auto is_counted = [](const WaitEdge& edge) {
    return edge.call != nullptr && edge.call->site == 0 &&
           edge.member->nccl_evidence == NcclEvidence::memory;
  };
  if (facts.is_in_trouble() && std::ranges::any_of(facts.graph.edges, is_counted)) {
    unknowns.emplace_back(
        "NCCL's memory counts calls, and holds neither their order nor their lines: a line above "
        "is "
        "where a rank waits, and the ranks may have parted earlier. `ddpdiag run` shows each "
        "call.");
  }
  if (first.snapshot->interrupted)
    unknowns.emplace_back("The command was interrupted, so how its ranks ended is no evidence.");
  add_gaps(unknowns, job);
  return unknowns;
}

std::string why_no_rank(std::span<const Snapshot> snapshots) {
  for (const Snapshot& snapshot : snapshots) {
    if (std::ranges::none_of(snapshot.processes, is_waiting_agent)) continue;
    return fmt::format(
        "torchrun on {} has started no rank: it waits for the other nodes. Check that every node "
        "runs it with the same --nnodes, --rdzv-id and --rdzv-endpoint, and can reach that "
        "address.",
        snapshot.host);
  }
  std::string why = "No rank was found: nothing here was seen to use torch.distributed or NCCL.";
  bool was_read = false;
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) {
      was_read |= process.python_stacks_read || process.nccl.has_value();
      if (std::string unread = unread_nccl(process); !unread.empty())
        why = "No rank was found. " + unread;
    }
  }
  if (!was_read) {
    why +=
        " `run` sees calls made through ctypes or dlsym only from NCCL 2.23 on, and with its own "
        "profiler plugin. `ddpdiag doctor` checks that the hooks fit your PyTorch.";
  }
  const std::string odd = describe_odd_processes(snapshots);
  return odd.empty() ? why : why + ' ' + odd;
}

void add_gaps_of_hosts(std::vector<std::string>& unknowns, std::span<const Snapshot> snapshots) {
  const std::vector<std::string> silent = silent_host_notes(snapshots);
  unknowns.insert(unknowns.begin(), silent.begin(), silent.end());
  std::set<std::string> told{unknowns.begin(), unknowns.end()};
  for (const Snapshot& snapshot : snapshots) {
    for (const std::string& gap : snapshot.gaps) {
      if (told.insert(gap).second) unknowns.push_back(gap);
    }
  }
}

}  // namespace ddpdiag
