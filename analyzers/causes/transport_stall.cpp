// Every rank made the same call and it does not finish: the network, or a GPU stuck before it.
#include <algorithm>
#include <map>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/failure.h"
#include "analyzers/explain/hosts.h"

namespace ddpdiag {
namespace {

// By address. Each host has its own loopback.
std::map<std::string_view, const Member*> owners_of_addresses(const Job& job) {
  std::map<std::string_view, const Member*> owners;
  for (const Member& member : job.members) {
    for (const Socket& socket : member.process->sockets) {
      if (!socket.listening && socket.local_address != socket.peer_address)
        owners.try_emplace(socket.local_address, &member);
    }
  }
  return owners;
}

// Returns the hosts at both ends of the connections that do not drain.
std::vector<std::string> add_sockets(Finding& finding, const Job& job) {
  constexpr int max_shown = 4;
  const auto owners = owners_of_addresses(job);
  std::map<std::string, int> stuck_links;
  int shown = 0;
  for (const Member& member : job.members) {
    const auto& sockets = member.process->sockets;
    const auto fullest = std::ranges::max_element(sockets, {}, &Socket::unsent_bytes);
    if (fullest == sockets.end() || fullest->unsent_bytes == 0) continue;
    const auto owner = owners.find(fullest->peer_address);
    const bool crosses = owner != owners.end() && owner->second->host() != member.host();
    if (crosses) {
      ++stuck_links[member.host()];
      ++stuck_links[owner->second->host()];
    }
    if (shown++ >= max_shown) continue;
    finding.evidence.push_back(
        fmt::format("Rank {} on {} has {} that {}:{}{} has not acknowledged.", member.rank,
                    member.host(), counted(fullest->unsent_bytes, "byte"), fullest->peer_address,
                    fullest->peer_port, crosses ? " on " + owner->second->host() : ""));
  }
  // A host that is cut off from many others comes first.
  std::vector<std::string> hosts;
  hosts.reserve(stuck_links.size());
  for (const auto& [host, count] : stuck_links) hosts.push_back(host);
  std::ranges::stable_sort(hosts, std::greater{},
                           [&](const auto& host) { return stuck_links[host]; });
  return hosts;
}

void add_links(Finding& finding, const Job& job, const WaitEdge& stuck) {
  finding.hosts = add_sockets(finding, job);
  if (!finding.hosts.empty()) {
    finding.summary += fmt::format(" Data is stuck between {}.", listed(finding.hosts));
    return;
  }
  finding.hosts = hosts_of(job, stuck.group->members);
  if (finding.hosts.size() > 1)
    finding.evidence.push_back(fmt::format("The group spans {}.", listed(finding.hosts)));
}

void add_xids(Finding& finding, const Job& job, const RankSet& ranks) {
  for (const Rank rank : ranks) {
    const Member& member = *job.member(rank);
    const auto xids = kernel_lines(member, "Xid");
    if (xids.empty()) continue;
    finding.evidence.push_back(
        fmt::format("The kernel's log on {} says: {}", member.snapshot->host, xids.back()));
    return;
  }
}

Hypothesis explain_stuck_gpus(const JobFacts& facts) {
  constexpr std::size_t max_shown = 4;
  Finding finding{Cause::transport_stall};
  for (const auto& [held, finished_on] : facts.stuck_gpus) {
    const WaitEdge need{held.end->member, WaitKind::calls, held.group, held.end, held.call};
    finding.culprits.insert(held.end->rank());
    if (finding.evidence.size() == max_shown) continue;
    finding.evidence.push_back(fmt::format("Rank {} still holds {}, which rank {} has finished.",
                                           held.end->rank(), describe(need), finished_on));
    add_lines(finding, *need.member, need.site(), 1);
  }
  finding.summary = fmt::format(
      "the {} of {} {} stuck: a collective that ended on other ranks has not ended there.",
      finding.culprits.verb("GPU", "GPUs"), finding.culprits.text(),
      finding.culprits.verb("seems", "seem"));
  add_waiters(finding, facts);
  add_xids(finding, facts.job, finding.culprits);
  finding.evidence.emplace_back(
      "PyTorch's watchdog marks calls as finished, so one that has stopped looks the same.");
  finding.fix =
      "look for a CUDA error in the logs of those ranks, and check their GPUs with `nvidia-smi -q` "
      "and `dmesg`.";
  return {finding, Stage::cycle, Strength::recorded};
}

}  // namespace

Explanation transport_stall(const JobFacts& facts) {
  if (!facts.stuck_gpus.empty() && !facts.graph.needs.empty()) return explain_stuck_gpus(facts);
  const auto& needs = facts.graph.needs;
  const auto stuck = std::ranges::find_if(needs, [](const WaitEdge& need) {
    return need.call != nullptr && need.awaited.empty() && !need.mismatch;
  });
  if (stuck == needs.end()) return std::nullopt;

  // No rank left the common path, so there is no culprit.
  Finding finding{Cause::transport_stall};
  const bool all_seen = std::ssize(stuck->group->ends) >= stuck->group->size;
  finding.summary =
      fmt::format("every rank {} {}, and it does not finish.",
                  all_seen ? "has joined" : "that was seen has joined", describe(*stuck));
  add_waiters(finding, facts);
  add_links(finding, facts.job, *stuck);
  add_xids(finding, facts.job, finding.victims);
  if (const auto& error = stuck->member->trace().device_error) {
    finding.evidence.push_back(fmt::format("On rank {}, {} reported: {}.", stuck->member->rank,
                                           error->function, error->message));
  }
  const bool on_gpu = stuck->group->backend == "nccl";
  std::string open =
      on_gpu ? "a cut or slow link, or a kernel that never ends before this call on some GPU"
             : "a cut or slow link, or a firewall";
  if (stuck->call->op.count < 0 && stuck->call->op.kind != OpKind::barrier)
    open += "; and sizes that disagree, since this call's were not compared";
  finding.evidence.push_back(fmt::format("Not ruled out: {}.", open));
  finding.fix = on_gpu ? "check the links between these hosts, and `nvidia-smi` and `dmesg` on "
                         "each. Run again with "
                         "NCCL_DEBUG=INFO; try NCCL_P2P_DISABLE=1, NCCL_IB_DISABLE=1 or "
                         "NCCL_SOCKET_IFNAME to find the path."
                       : "check the links between these hosts, and that GLOO_SOCKET_IFNAME names "
                         "an interface that reaches them.";
  return Hypothesis{finding, Stage::silence, Strength::hint};
}

}  // namespace ddpdiag
