#include "analyzers/job/agent.h"

#include <algorithm>
#include <numeric>

namespace ddpdiag {
namespace {

constexpr int max_ranks_per_node = 256;

// `--name value` or `--name=value`, with dashes or underscores.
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
  return std::nullopt;
}

Store store_named_by(const Process& process) {
  if (process.trace.store) return *process.trace.store;
  const std::string endpoint =
      option(process, "--rdzv-endpoint")
          .value_or(option(process, "--master-addr").value_or("127.0.0.1") + ':' +
                    option(process, "--master-port").value_or("29500"));
  const std::size_t colon = endpoint.rfind(':');
  return {.host = endpoint.substr(0, colon),
          .port = small_number(endpoint.substr(colon + 1)).value_or(0)};
}

}  // namespace

bool is_waiting_agent(const Process& process) {
  return !process.threads.empty() && find_frame(process.threads.front().python,
                                                "/elastic/agent/server/", "_rendezvous") != nullptr;
}

std::vector<Rank> stand_in_for_ranks(Member& agent) {
  const Process& process = *agent.process;
  if (!is_waiting_agent(process)) return {};
  const bool is_static = option(process, "--rdzv-backend").value_or("static") == "static";
  const auto node = small_number(option(process, "--node-rank").value_or(is_static ? "0" : ""));
  const auto nodes = small_number(option(process, "--nnodes").value_or(""));
  const auto per_node = small_number(option(process, "--nproc-per-node").value_or("1"));
  if (!node || !nodes || !per_node || *per_node > max_ranks_per_node) return {};

  Trace trace = process.trace;
  Store& store = trace.store.emplace(store_named_by(process));
  store.is_server = *node == 0;
  store.rank = *node * *per_node;
  store.world_size = *nodes * *per_node;
  store.site = 0;
  std::vector<Rank> ranks(*per_node);
  std::iota(ranks.begin(), ranks.end(), store.rank);
  agent.completed_trace = std::make_shared<Trace>(std::move(trace));
  agent.blocked = {{&process.threads.front(), {.kind = WaitKind::store_connect}}};
  return ranks;
}

}  // namespace ddpdiag
