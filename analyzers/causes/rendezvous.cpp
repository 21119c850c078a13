// Start-up cannot complete: addresses, ports, the world size, or a missing or doubled rank.
#include <algorithm>
#include <map>
#include <set>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/agents.h"
#include "analyzers/explain/finding_parts.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/explain/masters.h"
#include "analyzers/job/agent.h"
#include "analyzers/job/placement.h"
#include "analyzers/job/startup.h"
#include "analyzers/job/store_servers.h"
#include "analyzers/model/sides.h"
#include "analyzers/program/traceback.h"

namespace ddpdiag {
namespace {

struct Problem {
  RankSet culprits;
  std::string summary;
  std::string fix;
};

template <typename Key>
RankSet dissenters(const Job& job, Key key) {
  std::map<decltype(key(job.members.front())), RankSet> sides;
  for (const Member& member : job.members) {
    if (member.trace().store || member.world() != nullptr) sides[key(member)].insert(member.rank);
  }
  return minority_of(sides).ranks;
}

std::optional<Problem> loopback_across_hosts(const Job& job) {
  if (!job.spans_hosts()) return std::nullopt;
  for (const Member& member : job.members) {
    const Store store = store_of(member);
    const bool away_from_master = member.host() != job.members.front().host();
    if (away_from_master && !store.connected && store.port != 0 &&
        is_loopback(resolved(member, store.host))) {
      return Problem{
          {member.rank},
          fmt::format("on {} the master {} is a loopback address, but rank 0 is on another host.",
                      member.snapshot->host, store.host),
          "set MASTER_ADDR to an address of rank 0's host that the other hosts can reach."};
    }
    const bool uses_own_name = member.world() != nullptr && member.world()->backend == "gloo" &&
                               variable_of(*member.process, "GLOO_SOCKET_IFNAME").empty();
    if (uses_own_name && is_loopback(resolved(member, member.snapshot->host))) {
      return Problem{
          {member.rank},
          fmt::format(
              "the host name {} resolves to {}, so Gloo listens where other hosts cannot reach it.",
              member.snapshot->host, resolved(member, member.snapshot->host)),
          "set GLOO_SOCKET_IFNAME to the interface that the hosts share, or correct /etc/hosts."};
    }
  }
  return std::nullopt;
}

// torchrun tells its ranks that it serves the store, and they then all connect as clients.
bool is_served_by_nobody(const Job& job) {
  return std::ranges::all_of(job.members, [](const Member& one) {
    const Store store = store_of(one);
    return store.port != 0 && !store.is_server && !store.connected &&
           listener_on(one, store.port) == nullptr &&
           !variable_of(*one.process, "TORCHELASTIC_RUN_ID").empty();
  });
}

// Without a store, ranks meet through the id that NCCL gave to one of them.
const Communicator* nccl_meeting(const Member& member) {
  const Communicator* world = member.world();
  const bool is_bare = world != nullptr && world->backend == "nccl" && store_of(member).port == 0;
  return is_bare && !member.trace().store && !member.is_imported() ? world : nullptr;
}

std::string nccl_id_of(const Member& member) {
  const Communicator* world = nccl_meeting(member);
  return world != nullptr ? world->name : "";
}

std::optional<Problem> find_problem(const JobFacts& facts) {
  const Job& job = facts.job;
  if (!job.doubles.empty()) {
    const Rank rank = job.doubles.front().rank;
    return Problem{{rank},
                   fmt::format("two processes were given rank {}.", rank),
                   "give each process its own rank: the global one, not the local one, and a "
                   "different --node-rank on each host."};
  }
  if (auto problem = loopback_across_hosts(job)) return problem;
  if (const RankSet ranks = dissenters(job, nccl_id_of);
      !ranks.empty() && std::ranges::all_of(job.members, nccl_meeting)) {
    return Problem{ranks, "the ranks were given different NCCL ids, so they never meet.",
                   "call ncclGetUniqueId on one rank only, and send that id to the others."};
  }
  const bool all_connected =
      std::ranges::all_of(job.members, [](const Member& one) { return store_of(one).connected; });
  if (const RankSet ranks = dissenters(job, master_of); !ranks.empty() && !all_connected) {
    return Problem{ranks, "the ranks were given different masters, so they never meet.",
                   "give every rank the same MASTER_ADDR and MASTER_PORT: choose them once, before "
                   "the ranks start."};
  }
  if (const RankSet ranks = dissenters(job, [](const Member& one) { return one.world_size; });
      !ranks.empty()) {
    return Problem{ranks, "the ranks were given different world sizes.",
                   "give every rank the same world size: the number of processes on all hosts."};
  }
  // A rank that is there but late, or that failed for its own reasons, is another cause.
  const bool others_to_blame =
      !facts.failures.empty() || std::ranges::any_of(job.members, [](const Member& one) {
        return !is_starting(one) && !is_established(one);
      });
  if (others_to_blame) return std::nullopt;
  if (const RankSet missing = job.unseen_ranks(); !missing.empty()) {
    return Problem{missing,
                   fmt::format("the world size is {}, and {} {} not seen to join.", job.world_size,
                               missing.text(), missing.verb("was", "were")),
                   "start that many processes, or set the world size to the number that you start. "
                   "If the missing ranks run on another host, look there with `ddpdiag attach`."};
  }
  if (const Member& first = job.members.front(); is_served_by_nobody(job)) {
    return Problem{{},
                   fmt::format("every rank tries to connect to port {}, and none listens there.",
                               store_of(first).port),
                   "under torchrun, leave MASTER_ADDR and MASTER_PORT as it sets them: it runs the "
                   "store itself, so no rank "
                   "does. To choose the port, pass --master-port to torchrun."};
  }
  return Problem{{},
                 "every rank has started, and they do not connect.",
                 "check that the port is free and open between the hosts, and set "
                 "GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME to the interface that they share."};
}

void add_rows(Finding& finding, const Job& job) {
  std::map<std::pair<std::string, std::string>, std::size_t> index;
  for (const auto* members : {&job.members, &job.doubles}) {
    for (const Member& member : *members) {
      const Store store = store_of(member);
      const Communicator* world = member.world();
      const Stack& site =
          member.trace().site(store.site != 0 || world == nullptr ? store.site : world->site);
      Row row{{},
              fmt::format("on {}, {}", member.snapshot->host, progress_of(member)),
              fmt::format("master {}{}, world size {}", store.host.empty() ? "unknown" : store.host,
                          store.port != 0 ? fmt::format(":{}", store.port) : "", member.world_size),
              locate(member, site)};
      if (nccl_meeting(member) != nullptr) {
        row.action = fmt::format("on {}, {}", member.host(),
                                 is_starting(member) ? "is in NCCL's init" : "is past NCCL's init");
        row.arguments = fmt::format("{}, size {}", name_of(*world), world->size);
      }
      const auto [entry, is_new] =
          index.try_emplace({row.action, row.arguments}, finding.rows.size());
      if (is_new) finding.rows.push_back(std::move(row));
      finding.rows[entry->second].ranks.insert(member.rank);
      if (is_new) add_lines(finding, member, site);
    }
  }
}

void add_evidence(Finding& finding, const Job& job) {
  std::set<std::string> told;
  for (const Member& member : job.members) {
    const Store store = store_of(member);
    const std::string address = resolved(member, store.host);
    const auto exception =
        member.is_gone() ? last_exception(member.process->printed) : std::nullopt;
    if (exception && told.insert(exception->type).second) {
      finding.evidence.push_back(
          fmt::format("Rank {} ended with {}", member.rank, describe(*exception)));
    }
    if (store.port == 0 || told.size() > 4 || !told.insert(master_of(member)).second) continue;
    if (address != store.host)
      finding.evidence.push_back(
          fmt::format("On {}, {} resolves to {}.", member.snapshot->host, store.host, address));
    if (member.is_gone() || !is_loopback(address)) continue;
    const Process* listener = listener_on(member, store.port);
    finding.evidence.push_back(
        listener != nullptr
            ? fmt::format("Process {} listens on port {}.", listener->pid, store.port)
            : fmt::format("No process was seen to listen on port {} of {}.", store.port,
                          member.snapshot->host));
  }
  const Member& first = job.members.front();
  const int restarts =
      small_number(variable_of(*first.process, "TORCHELASTIC_RESTART_COUNT")).value_or(0);
  if (restarts > 0 && first.process->printed.mesh_failed) {
    finding.evidence.emplace_back(
        "After a restart, torchrun's store can still hold the addresses of the ranks before.");
  }
  finding.evidence.push_back(fmt::format("{} of {} ranks {} seen.", job.members.size(),
                                         job.world_size, job.members.size() == 1 ? "was" : "were"));
}

}  // namespace

Explanation rendezvous(const JobFacts& facts) {
  const Job& job = facts.job;
  // Its ranks have met before, and differ in their masters and sizes by design.
  if (job.has_several_worlds && job.doubles.empty()) return std::nullopt;
  // With NCCL's lazy start, ranks meet only in their first call.
  const bool in_first_call = !job.doubles.empty() && !facts.graph.edges.empty();
  if (std::ranges::none_of(job.members, is_starting) && !in_first_call) return std::nullopt;
  if (const auto finding = agents_apart(job))
    return Fact{*finding, Strength::recorded, at(point::start, job.ranks())};
  auto problem = find_problem(facts);
  if (!problem) return std::nullopt;
  Finding finding{Cause::rendezvous, problem->culprits, job.ranks().without(problem->culprits),
                  problem->summary};
  add_rows(finding, job);
  add_evidence(finding, job);
  finding.fix = problem->fix;
  if (is_waiting_agent(*job.members.front().process)) {
    finding.evidence.emplace_back(
        "The ranks have not started: torchrun itself waits for the other nodes, at its "
        "--master-addr and --master-port.");
  }
  if (problem->culprits == job.unseen_ranks()) finding.hosts = names_of(job.silent_hosts);
  return Fact{finding, Strength::recorded, at(point::start, job.ranks())};
}

}  // namespace ddpdiag
