#include "analyzers/job/placement.h"

#include <algorithm>
#include <unordered_map>

#include "analyzers/job/agent.h"
#include "analyzers/job/stack_evidence.h"

namespace ddpdiag {
namespace {

struct Place {
  Rank rank = 0;
  int world_size = 0;
  bool from_environment = false;
};

std::optional<Place> place_by_environment(const Process& process) {
  constexpr std::pair<const char*, const char*> launchers[] = {
      {"RANK", "WORLD_SIZE"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_NTASKS"}};
  const bool is_python = !process.python_version.empty() || process.command.empty() ||
                         process.command.front().find("python") != std::string::npos;
  for (const auto& [rank_name, size_name] : launchers) {
    const auto rank = small_number(variable_of(process, rank_name));
    const auto size = small_number(variable_of(process, size_name));
    if (rank && is_python) return Place{*rank, size.value_or(0), true};
  }
  return std::nullopt;
}

// Several, for a program that drives one GPU after another with ncclCommInitAll.
std::vector<Place> places_of(const Member& candidate) {
  const Trace& trace = candidate.trace();
  const Communicator* world = candidate.world();
  const bool starts_again = world != nullptr && world->state == CommunicatorState::closed &&
                            trace.store && trace.store->time > world->created_at;
  std::vector<Place> places;
  if (world != nullptr && world->group_rank >= 0 && !starts_again) {
    places.push_back({world->group_rank, world->size});
    for (const Communicator& other : trace.communicators) {
      if (other.is_world && other.name == world->name && other.ordinal == world->ordinal &&
          other.group_rank >= 0 && other.group_rank != world->group_rank && !trace.store) {
        places.push_back({other.group_rank, other.size});
      }
    }
  } else if (trace.store && trace.store->rank >= 0) {
    places.push_back({trace.store->rank, trace.store->world_size});
  } else if (const auto place = place_by_environment(*candidate.process)) {
    places.push_back(*place);
  }
  return places;
}

struct Candidate {
  Member member;
  std::vector<Place> places;
  Candidate* parent = nullptr;
  bool launches_ranks = false;
};

template <typename Visit>
void for_ancestors(Candidate& candidate, Visit visit) {
  constexpr int max_depth = 64;
  Candidate* ancestor = candidate.parent;
  for (int depth = 0; ancestor != nullptr && depth < max_depth; ++depth) {
    if (!visit(*ancestor)) return;
    ancestor = ancestor->parent;
  }
}

// A worker has its rank's environment, and a forked one has its memory too.
void drop_if_worker(Candidate& candidate) {
  if (candidate.places.empty()) return;
  const Place place = candidate.places.front();
  const Process& process = *candidate.member.process;
  const bool may_be_inherited =
      place.from_environment || (process.forked && process.trace.source != TraceSource::shim);
  for_ancestors(candidate, [&](const Candidate& ancestor) {
    const bool same_rank = !ancestor.places.empty() && ancestor.places.front().rank == place.rank &&
                           ancestor.places.front().world_size == place.world_size;
    const bool weaker =
        same_rank && ancestor.places.front().from_environment && !place.from_environment;
    if (may_be_inherited && same_rank && !weaker) candidate.places.clear();
    return !candidate.places.empty();
  });
}

void place_agent(Candidate& candidate) {
  const std::vector<Rank> ranks = stand_in_for_ranks(candidate.member);
  if (!ranks.empty()) candidate.places.clear();
  for (const Rank rank : ranks) {
    candidate.places.push_back({rank, store_of(candidate.member).world_size});
  }
}

std::vector<Candidate> candidates_of(const Snapshot& snapshot) {
  std::vector<Candidate> candidates;
  for (const Process& process : snapshot.processes) {
    Member member{.snapshot = &snapshot, .process = &process};
    add_stack_evidence(member);
    std::vector<Place> places = places_of(member);
    candidates.push_back({std::move(member), std::move(places)});
  }
  std::ranges::stable_sort(candidates, {},
                           [](const auto& c) { return c.member.process->started_at; });
  // In order of start, so that a reused pid means the process that held it then.
  std::unordered_map<int, Candidate*> by_pid;
  for (Candidate& candidate : candidates) by_pid.emplace(candidate.member.process->pid, &candidate);
  for (Candidate& candidate : candidates) {
    const Process& process = *candidate.member.process;
    const auto parent = by_pid.find(process.parent_pid);
    if (process.parent_pid > 0 && parent != by_pid.end() && parent->second != &candidate) {
      candidate.parent = parent->second;
    }
    by_pid[process.pid] = &candidate;
  }
  return candidates;
}

}  // namespace

std::vector<Member> place_ranks(const Snapshot& snapshot) {
  std::vector<Candidate> candidates = candidates_of(snapshot);
  for (Candidate& candidate : candidates) drop_if_worker(candidate);
  // torchrun under srun has a Slurm rank of its own.
  for (Candidate& candidate : candidates) {
    if (candidate.places.empty()) continue;
    for_ancestors(candidate, [](Candidate& ancestor) { return ancestor.launches_ranks = true; });
  }
  for (Candidate& candidate : candidates) {
    if (!candidate.launches_ranks) {
      place_agent(candidate);
    } else if (!candidate.places.empty() && candidate.places.front().from_environment) {
      candidate.places.clear();
    }
  }
  for (Candidate& candidate : candidates) {
    if (!candidate.places.empty()) continue;
    for_ancestors(candidate, [&](Candidate& ancestor) {
      if (ancestor.places.empty()) return true;
      ancestor.member.descendants.push_back(candidate.member.process);
      return false;
    });
  }
  std::vector<Member> members;
  for (const Candidate& candidate : candidates) {
    for (const Place& place : candidate.places) {
      Member& member = members.emplace_back(candidate.member);
      member.rank = place.rank;
      member.world_size = place.world_size;
    }
  }
  return members;
}

Store store_of(const Member& member) {
  if (const auto& store = member.trace().store) return *store;
  return {.host = variable_of(*member.process, "MASTER_ADDR"),
          .port = small_number(variable_of(*member.process, "MASTER_PORT")).value_or(0),
          .connected = member.world() != nullptr};
}

}  // namespace ddpdiag
