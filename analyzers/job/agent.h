// torchrun's agents meet before they start any rank. One that never gets past that stands in for
// the ranks that it was to start.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// What a waiting torchrun was told, by its command line or its PET_ variables.
struct Agent {
  Store store;
  std::string run_id;
  int min_nodes = 0;
  int max_nodes = 0;
  std::optional<int> node;            // A dynamic rendezvous chooses it when the nodes have met.
  std::optional<int> ranks_per_node;  // Unknown for "gpu" and "auto".

  [[nodiscard]] bool knows_its_ranks() const { return node && ranks_per_node; }
  [[nodiscard]] int stand_in_count() const { return ranks_per_node.value_or(1); }
};

bool is_waiting_agent(const Process& process);

// Nothing if it is no waiting agent, or if the number of nodes is unknown.
std::optional<Agent> agent_of(const Process& process);

// Gives the member the agent's store, and returns the ranks that it stands for. In a dynamic
// rendezvous they count from 0, until settle_agents() has seen all hosts.
std::vector<Rank> stand_in_for_ranks(Member& member);

// Numbers the agents of each dynamic rendezvous one after another, and drops those of an elastic
// job whose wait is normal.
void settle_agents(std::vector<Member>& members);

}  // namespace ddpdiag
