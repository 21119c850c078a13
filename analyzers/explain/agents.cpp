#include "analyzers/explain/agents.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/explain/masters.h"
#include "analyzers/job/agent.h"
#include "analyzers/job/startup.h"

namespace ddpdiag {
namespace {

struct Node {
  const Member* member;
  Agent agent;
};

// Empty if a member is no agent.
std::vector<Node> nodes_of(const Job& job) {
  std::vector<Node> nodes;
  std::set<const Process*> known;
  for (const auto* members : {&job.members, &job.doubles}) {
    for (const Member& member : *members) {
      if (!known.insert(member.process).second) continue;
      auto agent = agent_of(*member.process);
      if (!agent) return {};
      nodes.push_back({&member, std::move(*agent)});
    }
  }
  return nodes;
}

template <typename Key>
bool nodes_differ(const std::vector<Node>& nodes, Key key) {
  return std::ranges::any_of(nodes, [&](const Node& one) { return key(one) != key(nodes[0]); });
}

void explain_nodes(Finding& finding, const Job& job, const std::vector<Node>& nodes) {
  const auto say = [&](std::string summary, std::string fix) {
    finding.summary = std::move(summary);
    finding.fix = std::move(fix);
  };
  const Agent& first = nodes.front().agent;
  const bool is_dynamic = !first.node;
  const bool one_listens = std::ranges::any_of(nodes, [](const Node& node) {
    return listener_on(*node.member, node.agent.store.port) != nullptr;
  });
  if (!job.doubles.empty()) {
    say(fmt::format("two nodes were given --node-rank {}.", nodes.back().agent.node.value_or(0)),
        "give each node its own --node-rank.");
  } else if (nodes_differ(nodes, [](const Node& node) { return master_of(*node.member); })) {
    say("torchrun's nodes were given different endpoints, so they never meet.",
        fmt::format("give every node the same {}: one node's name, and not localhost.",
                    is_dynamic ? "--rdzv-endpoint" : "--master-addr and --master-port"));
  } else if (nodes_differ(nodes, [](const Node& node) { return node.agent.run_id; })) {
    say("torchrun's nodes were given different values of --rdzv-id, so they never meet.",
        "choose --rdzv-id once for all nodes, such as $SLURM_JOB_ID. $RANDOM differs on each.");
  } else if (nodes_differ(nodes, [](const Node& node) { return node.agent.min_nodes; })) {
    say("torchrun's nodes were given different values of --nnodes.",
        "give every node the same --nnodes.");
  } else if (std::ssize(nodes) < first.min_nodes) {
    say(fmt::format("torchrun waits for {} nodes, and {} {} seen.", first.min_nodes, nodes.size(),
                    nodes.size() == 1 ? "was" : "were"),
        "start torchrun on that many nodes, or lower --nnodes. If the others were started, look "
        "there with `ddpdiag attach --hosts`.");
    finding.hosts = names_of(job.silent_hosts);
    return;
  } else if (is_dynamic && !one_listens) {
    say(fmt::format("no node of torchrun listens, because none takes {} for its own name.",
                    first.store.host),
        "put what `hostname` prints on one node in --rdzv-endpoint, or add `--rdzv-conf is_host=1` "
        "on that node.");
  } else {
    say("torchrun runs on every node, and the nodes do not connect.",
        fmt::format("check that port {} is open between the hosts.", first.store.port));
  }
  finding.hosts = hosts_of(job, job.ranks());
}

void add_nodes(Finding& finding, const std::vector<Node>& nodes) {
  constexpr std::size_t max_kinds = 6;
  std::map<std::string, std::vector<std::string>> hosts_by_state;
  for (const auto& [member, agent] : nodes) {
    const std::string state =
        fmt::format("{}: endpoint {}:{}, --rdzv-id {}, --nnodes {}", progress_of(*member),
                    agent.store.host, agent.store.port, agent.run_id, agent.min_nodes);
    if (hosts_by_state.size() < max_kinds || hosts_by_state.contains(state))
      hosts_by_state[state].push_back(member->host());
  }
  for (const auto& [state, hosts] : hosts_by_state)
    finding.evidence.push_back(fmt::format("On {}, torchrun {}.", listed(hosts), state));
}

}  // namespace

std::optional<Finding> agents_apart(const Job& job) {
  const std::vector<Node> nodes = nodes_of(job);
  if (std::ranges::all_of(nodes, [](const Node& node) { return node.agent.knows_its_ranks(); }))
    return std::nullopt;
  Finding finding{.cause = Cause::rendezvous, .victims = job.ranks()};
  explain_nodes(finding, job, nodes);
  add_nodes(finding, nodes);
  finding.evidence.emplace_back(
      "No rank has started, and torchrun numbers them only then: this report's rank numbers are "
      "placeholders.");
  return finding;
}

}  // namespace ddpdiag
