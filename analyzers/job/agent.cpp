#include "analyzers/job/agent.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <set>

namespace ddpdiag {
namespace {

constexpr int max_ranks_per_node = 256;
constexpr int max_node_count = 1 << 16;
constexpr int default_static_port = 29500;
constexpr int default_dynamic_port = 29400;

// `--name value` or `--name=value`, with dashes or underscores, or else PET_NAME.
std::optional<std::string> option(const Process& process, std::string_view name) {
  const std::vector<std::string>& words = process.command;
  for (std::size_t index = 0; index < words.size() && !words[index].ends_with(".py"); ++index) {
    const std::size_t equals = words[index].find('=');
    std::string key = words[index].substr(0, equals);
    std::ranges::replace(key, '_', '-');
    if (key != name) continue;
    if (equals != std::string::npos) return words[index].substr(equals + 1);
    if (index + 1 < words.size()) return words[index + 1];
  }
  std::string variable = "PET_";
  for (const char letter : name.substr(2))
    variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  std::string value = variable_of(process, variable);
  return value.empty() ? std::nullopt : std::optional{std::move(value)};
}

Store store_named_by(const Process& process) {
  if (process.trace.store) return *process.trace.store;
  const auto endpoint = option(process, "--rdzv-endpoint");
  if (!endpoint) {
    return {.host = option(process, "--master-addr").value_or("127.0.0.1"),
            .port = small_number(option(process, "--master-port").value_or(""))
                        .value_or(default_static_port)};
  }
  const std::size_t colon = endpoint->rfind(':');
  const auto port =
      colon == std::string::npos ? std::nullopt : small_number(endpoint->substr(colon + 1));
  return {.host = port ? endpoint->substr(0, colon) : *endpoint,
          .port = port.value_or(default_dynamic_port)};
}

// Agents that were meant to meet share a Slurm job, or at least a port.
std::string launch_of(const Member& member) {
  const std::string slurm_job = variable_of(*member.process, "SLURM_JOB_ID");
  return slurm_job.empty() ? std::to_string(member.trace().store->port) : "job " + slurm_job;
}

// A spare node waits for a place in a running job. Once enough nodes are there, they wait a little
// for more.
void drop_elastic_agents(std::vector<Member>& members) {
  std::set<std::string> running;
  std::map<std::string, std::set<const Process*>> waiting;
  for (const Member& member : members) {
    if (const auto agent = agent_of(*member.process)) {
      waiting[agent->run_id].insert(member.process);
    } else if (!member.is_gone()) {
      running.insert(variable_of(*member.process, "TORCHELASTIC_RUN_ID"));
    }
  }
  std::erase_if(members, [&](const Member& member) {
    const auto agent = agent_of(*member.process);
    if (!agent || agent->node) return false;
    const bool are_enough = std::ssize(waiting[agent->run_id]) >= agent->min_nodes;
    return running.contains(agent->run_id) || (agent->min_nodes < agent->max_nodes && are_enough);
  });
}

}  // namespace

bool is_waiting_agent(const Process& process) {
  if (process.threads.empty()) return false;
  const Stack& stack = process.threads.front().python;
  return find_frame(stack, "/elastic/agent/server/", "_rendezvous") != nullptr ||
         find_frame(stack, "/elastic/rendezvous/", "_create_tcp_store") != nullptr;
}

std::optional<Agent> agent_of(const Process& process) {
  if (!is_waiting_agent(process)) return std::nullopt;
  // "4", or "2:8" for an elastic job.
  const std::string nodes = option(process, "--nnodes").value_or("");
  const auto least = small_number(nodes.substr(0, nodes.find(':')));
  const auto most = small_number(nodes.substr(nodes.find(':') + 1));
  if (!least || !most || *least > max_node_count) return std::nullopt;
  Agent agent{store_named_by(process), option(process, "--rdzv-id").value_or("none"), *least,
              *most};
  if (option(process, "--rdzv-backend").value_or("static") == "static")
    agent.node = small_number(option(process, "--node-rank").value_or("0"));
  agent.ranks_per_node = small_number(option(process, "--nproc-per-node").value_or("1"));
  if (agent.stand_in_count() > max_ranks_per_node) return std::nullopt;
  return agent;
}

std::vector<Rank> stand_in_for_ranks(Member& member) {
  const Process& process = *member.process;
  const auto agent = agent_of(process);
  if (!agent) return {};
  Trace trace = process.trace;
  Store& store = trace.store.emplace(agent->store);
  if (agent->node) store.is_server = *agent->node == 0;
  store.rank = agent->node.value_or(0) * agent->stand_in_count();
  store.world_size = agent->min_nodes * agent->stand_in_count();
  store.site = 0;
  std::vector<Rank> ranks(agent->stand_in_count());
  std::iota(ranks.begin(), ranks.end(), store.rank);
  member.completed_trace = std::make_shared<Trace>(std::move(trace));
  member.blocked = {{&process.threads.front(), {.kind = WaitKind::store_connect}}};
  return ranks;
}

void settle_agents(std::vector<Member>& members) {
  const auto is_dynamic = [](const Member& member) {
    const auto agent = member.completed_trace ? agent_of(*member.process) : std::nullopt;
    return agent && !agent->node;
  };
  if (std::ranges::none_of(members, is_dynamic)) return;
  drop_elastic_agents(members);
  std::map<std::string, Rank> next_rank;
  for (Member& member : members) {
    if (is_dynamic(member)) member.rank = next_rank[launch_of(member)]++;
  }
}

}  // namespace ddpdiag
