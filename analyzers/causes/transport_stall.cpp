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

// A host that is cut off from many others comes first.
std::vector<std::string> most_involved_first(const std::map<std::string, int>& links_by_host) {
  std::vector<std::string> hosts;
  hosts.reserve(links_by_host.size());
  for (const auto& [host, count] : links_by_host) hosts.push_back(host);
  std::ranges::stable_sort(hosts, std::greater{},
                           [&](const auto& host) { return links_by_host.at(host); });
  return hosts;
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
  return most_involved_first(stuck_links);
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

Fact explain_stuck_gpus(const JobFacts& facts) {
  constexpr std::size_t max_shown = 4;
  Finding finding{Cause::transport_stall};
  for (const auto& [held, finished_on] : facts.stuck_gpus) {
    const WaitEdge edge{held.end->member, WaitKind::calls, held.group, held.end, held.call};
    finding.culprits.insert(held.end->rank());
    if (finding.evidence.size() == max_shown) continue;
    finding.evidence.push_back(fmt::format("Rank {} still holds {}, which rank {} has finished.",
                                           held.end->rank(), describe(edge), finished_on));
    add_lines(finding, *edge.member, edge.site(), 1);
  }
  finding.summary = fmt::format(
      "the {} of {} {} stuck: a collective that ended on other ranks has not ended there.",
      finding.culprits.verb("GPU", "GPUs"), finding.culprits.text(),
      finding.culprits.verb("seems", "seem"));
  add_waiters(finding, facts);
  finding.evidence.emplace_back(
      "PyTorch's watchdog marks calls as finished, so one that has stopped looks the same.");
  finding.fix =
      "look for a CUDA error in the logs of those ranks, and check their GPUs with `nvidia-smi -q` "
      "and `dmesg`.";
  return {finding, Strength::recorded, at(point::in_wait, finding.culprits), Effect::symptom};
}

std::string work_of(const NcclLink& link) {
  if (link.for_transfers) return "a send";
  return link.kind == OpKind::unknown ? "a collective" : fmt::format("its {}", name_of(link.kind));
}

std::string link_ends(const StuckLink& link) {
  return fmt::format("from rank {} ({} on {}) to rank {} ({} on {})", link.sender->rank,
                     link.out->interface, link.sender->host(), link.receiver->rank,
                     link.in->interface, link.receiver->host());
}

void add_common_rank(Finding& finding, const std::vector<StuckLink>& links) {
  for (const Member* one : {links.front().sender, links.front().receiver}) {
    const auto touches = [&](const StuckLink& link) {
      return link.sender == one || link.receiver == one;
    };
    if (finding.culprits.size() > 2 && std::ranges::all_of(links, touches)) {
      finding.evidence.push_back(
          fmt::format("All of these links begin or end at rank {}, so look at {} first.", one->rank,
                      one->host()));
    }
  }
}

void add_nccl_errors(Finding& finding, const Job& job) {
  for (const Member& member : job.members) {
    const auto& error = member.trace().device_error;
    if (!error) continue;
    finding.evidence.push_back(
        fmt::format("On rank {}, {} reports: {}.", member.rank, error->function, error->message));
    return;
  }
}

// No call can cause this, while ranks may be late, end or part ways because their data never came.
Fact explain_stuck_links(const JobFacts& facts) {
  constexpr std::size_t max_shown = 4;
  const std::vector<StuckLink>& links = facts.network.stuck_links;
  Finding finding{Cause::transport_stall};
  std::map<std::string, int> links_by_host;
  for (const StuckLink& link : links) {
    for (const Member* member : {link.sender, link.receiver}) {
      finding.culprits.insert(member->rank);
      ++links_by_host[member->host()];
    }
    if (finding.evidence.size() == max_shown) continue;
    finding.evidence.push_back(fmt::format(
        "Rank {} has given the network data for {}. Rank {} has asked for that data, and none came "
        "in the {:.1f} s that it was watched.",
        link.sender->rank, work_of(*link.in), link.receiver->rank, link.still));
  }
  finding.summary = "data is stuck on the link " + link_ends(links.front());
  if (links.size() == 2) finding.summary += ", and on that " + link_ends(links.back());
  if (links.size() > 2) finding.summary += fmt::format(", and on {} others", links.size() - 1);
  finding.summary += '.';
  finding.hosts = most_involved_first(links_by_host);
  add_common_rank(finding, links);
  add_waiters(finding, facts);
  add_sockets(finding, facts.job);
  add_nccl_errors(finding, facts.job);
  const StuckLink& first = links.front();
  const std::string from = fmt::format("{} on {}", first.out->interface, first.sender->host());
  const std::string to = fmt::format("{} on {}", first.in->interface, first.receiver->host());
  finding.fix =
      from == to
          ? fmt::format("check {}, and that host's firewall.", from)
          : fmt::format("check {} and {}, and the cables, switches and firewalls between them.",
                        from, to);
  finding.fix +=
      " Meanwhile, choose other interfaces with NCCL_SOCKET_IFNAME or NCCL_IB_HCA, or other hosts.";
  return {finding, Strength::recorded, before_waits(facts, finding.culprits), Effect::holds,
          facts.job.ranks().without(finding.culprits)};
}

Fact explain_unstarted_gpus(const JobFacts& facts, const WaitEdge& stuck) {
  Finding finding{Cause::transport_stall};
  for (const UnstartedGpu& gpu : facts.network.unstarted_gpus)
    finding.culprits.insert(gpu.member->rank);
  const RankSet& ranks = finding.culprits;
  finding.summary = fmt::format("the {} of {} {} not started {}, which every rank has launched.",
                                ranks.verb("GPU", "GPUs"), ranks.text(), ranks.verb("has", "have"),
                                describe(stuck));
  finding.evidence = {
      fmt::format(
          "Data has reached rank {} over the network, and its GPU has neither taken nor given any.",
          ranks.front()),
      "No link was seen to hold data."};
  if (facts.network.unstarted_gpus.front().in == nullptr) {
    finding.evidence = {fmt::format(
        "NCCL's progress counters show the GPU of rank {} in no call, while its peers' are in one.",
        ranks.front())};
  }
  add_waiters(finding, facts);
  finding.fix =
      "look for what comes before this call on that GPU: a kernel that never ends, or a wait for "
      "an "
      "event that is never recorded. CUDA_LAUNCH_BLOCKING=1 holds the rank at that line. Check "
      "`nvidia-smi -q` and `dmesg` too.";
  return {finding, Strength::recorded, at(point::in_wait, finding.culprits), Effect::symptom};
}

// Why no link is named.
void add_network_state(Finding& finding, const NetworkState& network) {
  if (!network.obstacle.empty()) {
    finding.evidence.push_back(fmt::format(
        "NCCL's queues, which would name a bad link, cannot be read: {}.", network.obstacle));
  } else if (network.was_read && network.has_work) {
    finding.evidence.emplace_back(
        "In NCCL's queues, no link was seen to hold data that its receiver waits for.");
  } else if (network.was_read) {
    finding.evidence.emplace_back(
        "No rank was seen to wait for the network. Over NVLink, PCIe or shared memory, GPUs "
        "exchange data "
        "without the host, so which link or GPU holds the call cannot be known.");
  }
}

std::string summary_of_silence(const JobFacts& facts, const WaitEdge& stuck) {
  const bool all_seen = std::ssize(stuck.group->ends) >= stuck.group->size;
  const char* who = all_seen ? "every rank" : "every rank that was seen";
  // Then nothing shows whether the call has ended.
  if (stuck.member->nccl_evidence == NcclEvidence::memory && !facts.network.has_work &&
      stuck.call->site == 0) {
    return fmt::format("{} waits for its GPU, and has launched the same {} in {}.", who,
                       counted(stuck.end->communicator->collective_count, "collective"),
                       stuck.group->label());
  }
  return fmt::format("{} has joined {}, and it does not finish.", who, describe(stuck));
}

// No rank left the common path, so there is no culprit.
Fact explain_silence(const JobFacts& facts, const WaitEdge& stuck) {
  Finding finding{.cause = Cause::transport_stall, .summary = summary_of_silence(facts, stuck)};
  const bool on_gpu = stuck.group->backend == "nccl";
  add_waiters(finding, facts);
  add_links(finding, facts.job, stuck);
  if (on_gpu) add_network_state(finding, facts.network);
  if (const auto& error = stuck.member->trace().device_error) {
    finding.evidence.push_back(fmt::format("On rank {}, {} reported: {}.", stuck.member->rank,
                                           error->function, error->message));
  }
  std::string open =
      on_gpu ? "a cut or slow link, or a kernel that never ends before this call on some GPU"
             : "a cut or slow link, or a firewall";
  const bool has_splits =
      std::ranges::count(stuck.member->trace().splits, stuck.call->order, &Split::order) > 0;
  if (stuck.call->op.count < 0 && stuck.call->op.kind != OpKind::barrier && !has_splits)
    open += "; and sizes that disagree, since this call's were not compared";
  finding.evidence.push_back(fmt::format("Not ruled out: {}.", open));
  finding.fix = on_gpu ? "check the links between these hosts, and `nvidia-smi` and `dmesg` on "
                         "each. Run again with "
                         "NCCL_DEBUG=INFO; try NCCL_P2P_DISABLE=1, NCCL_IB_DISABLE=1 or "
                         "NCCL_SOCKET_IFNAME to find the path."
                       : "check the links between these hosts, and that GLOO_SOCKET_IFNAME names "
                         "an interface that reaches them.";
  return {finding, Strength::echo, at(point::in_wait, facts.graph.waiting), Effect::symptom};
}

}  // namespace

Explanation transport_stall(const JobFacts& facts) {
  const auto& divergence = facts.divergence;
  const bool calls_differ = divergence && divergence->seq != 0 &&
                            divergence->odd().call != nullptr &&
                            divergence->usual().call != nullptr;
  if (!facts.network.stuck_links.empty() && !calls_differ) return explain_stuck_links(facts);
  const auto& edges = facts.graph.edges;
  if (!facts.stuck_gpus.empty() && !edges.empty()) return explain_stuck_gpus(facts);
  const auto stuck = std::ranges::find_if(edges, [](const WaitEdge& edge) {
    return edge.call != nullptr && edge.awaited.empty() && !edge.mismatch;
  });
  if (stuck == edges.end()) return std::nullopt;
  if (!facts.network.unstarted_gpus.empty()) return explain_unstarted_gpus(facts, *stuck);
  return explain_silence(facts, *stuck);
}

}  // namespace ddpdiag
