#include "analyzers/job/placement.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "analyzers/job/agent.h"
#include "analyzers/job/stack_evidence.h"
#include "analyzers/libraries/nccl.h"

namespace ddpdiag {
namespace {

// Any other program may only have inherited its variables.
bool may_be_rank(const Process& process) {
  return !process.python_version.empty() || process.command.empty() ||
         process.command.front().find("python") != std::string::npos ||
         (process.nccl && find_nccl_caller(process).thread != nullptr);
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
    if (may_be_rank(*candidate.process)) places.push_back(*place);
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

// A rank may start a process that makes a world with those that its peers start, as async_save
// does. Lightning's rank 0 starts the other ranks of its own world, and before it has joined that.
const Process* helped_by(Candidate& candidate) {
  const Process* helped = nullptr;
  const Place own = candidate.places.front();
  for_ancestors(candidate, [&](const Candidate& ancestor) {
    if (ancestor.places.empty()) return true;
    const Member& rank = ancestor.member;
    const Place other = ancestor.places.front();
    const bool may_be_peer = own.world_size == other.world_size && own.rank != other.rank &&
                             store_of(candidate.member).port == store_of(rank).port;
    const auto came_first = [&](const Communicator& end) {
      const bool is_timed = end.created_at > 0;
      return end.is_world && end.state != CommunicatorState::creating &&
             (is_timed ? end.created_at < candidate.member.process->started_at : !may_be_peer);
    };
    helped =
        std::ranges::any_of(rank.trace().communicators, came_first) ? rank.process : rank.helps;
    return false;
  });
  return helped;
}

void place_agent(Candidate& candidate) {
  const std::vector<Rank> ranks = stand_in_for_ranks(candidate.member);
  if (!ranks.empty()) candidate.places.clear();
  for (const Rank rank : ranks) {
    candidate.places.push_back({rank, store_of(candidate.member).world_size});
  }
}

// The launcher's numbers count unless the communicator is wider, or two of its ranks share one.
void place_by_nccl(std::vector<Candidate>& candidates, const NcclCensus& census) {
  std::vector<std::pair<Candidate*, std::vector<HeldEnd>>> holders;
  std::multiset<std::pair<std::string_view, Rank>> given;
  for (Candidate& candidate : candidates) {
    if (!candidate.places.empty() && !candidate.places.front().from_environment) continue;
    std::vector<HeldEnd> ends = census.widest_ends(*candidate.member.process);
    if (ends.empty()) continue;
    const auto place = place_by_environment(*candidate.member.process);
    for (const HeldEnd& end : ends) given.emplace(end.name, place ? place->rank : -1);
    holders.emplace_back(&candidate, std::move(ends));
  }
  for (auto& [candidate, ends] : holders) {
    const HeldEnd& first = ends.front();
    const auto place = place_by_environment(*candidate->member.process);
    candidate->places.clear();
    if (place && place->world_size >= first.size && given.count({first.name, place->rank}) == 1) {
      candidate->places.push_back({place->rank, place->world_size});
      if (place->world_size > first.size || place->rank != first.group_rank) continue;
    } else {
      for (const HeldEnd& end : ends) candidate->places.push_back({end.group_rank, end.size});
    }
    candidate->member.nccl_world = {first.name, first.is_ready};
  }
}

// Ray renames an actor's process to "ray::CLASS.METHOD" for each task.
bool are_twins(const Process& one, const Process& other) {
  if (one.parent_pid != other.parent_pid || one.command.empty() || other.command.empty())
    return false;
  const std::string& program = one.command.front();
  const std::string& others = other.command.front();
  if (program.starts_with("ray::"))
    return program.substr(0, program.find('.')) == others.substr(0, others.find('.'));
  return program == others && one.command.size() == other.command.size();
}

std::vector<Rank> ranks_without_end(const Candidate& rank, const NcclCensus& census) {
  std::vector<bool> is_held(rank.places.front().world_size);
  for (const NcclHolder& holder : census.holders(rank.member.nccl_world.name)) {
    if (holder.group_rank < std::ssize(is_held)) is_held[holder.group_rank] = true;
  }
  std::vector<Rank> missing;
  for (Rank one = 0; one < std::ssize(is_held); ++one) {
    if (!is_held[one]) missing.push_back(one);
  }
  return missing;
}

// A rank that has not come to NCCL's init has no communicator. It is known as a twin of the others:
// by its launcher's number, or because just as many twins are left over as ranks are missing.
void place_latecomers(std::vector<Candidate>& candidates, const NcclCensus& census) {
  std::set<std::string_view> tried;
  for (const Candidate& rank : candidates) {
    const Process& process = *rank.member.process;
    const NcclWorld world = rank.member.nccl_world;
    const bool has_own_world = rank.member.world() != nullptr || rank.member.trace().store;
    if (rank.places.empty() || has_own_world || !process.nccl || !tried.insert(world.name).second)
      continue;
    std::vector<Candidate*> twins;
    for (Candidate& other : candidates) {
      const Process& twin = *other.member.process;
      if (!other.places.empty() || other.launches_ranks || other.member.is_gone() ||
          !are_twins(process, twin))
        continue;
      const auto place = place_by_environment(twin);
      const auto own = place_by_environment(process);
      if (place && own && place->rank != own->rank) {
        other.places = {*place};
      } else {
        twins.push_back(&other);
      }
    }
    if (world.name.empty() || twins.empty()) continue;
    const std::vector<Rank> missing = ranks_without_end(rank, census);
    for (std::size_t index = 0; missing.size() == twins.size() && index < twins.size(); ++index) {
      twins[index]->places = {{missing[index], rank.places.front().world_size}};
      twins[index]->member.nccl_world = {.name = world.name, .is_guess = true};
    }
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

std::optional<Place> place_by_environment(const Process& process) {
  if (const auto& told = process.imported) return Place{told->rank, told->world_size, true};
  constexpr std::pair<const char*, const char*> launchers[] = {
      {"RANK", "WORLD_SIZE"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_NTASKS"}};
  for (const auto& [rank_name, size_name] : launchers) {
    const auto rank = small_number(variable_of(process, rank_name));
    const auto size = small_number(variable_of(process, size_name));
    if (rank) return Place{*rank, size.value_or(0), true};
  }
  return std::nullopt;
}

std::vector<Member> place_ranks(const Snapshot& snapshot, const NcclCensus& census) {
  std::vector<Candidate> candidates = candidates_of(snapshot);
  place_by_nccl(candidates, census);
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
  place_latecomers(candidates, census);
  for (Candidate& candidate : candidates) {
    if (!candidate.places.empty()) candidate.member.helps = helped_by(candidate);
    if (!candidate.places.empty() && candidate.member.helps == nullptr) continue;
    for_ancestors(candidate, [&](Candidate& ancestor) {
      if (ancestor.places.empty()) return true;
      if (!candidate.places.empty() && ancestor.member.process != candidate.member.helps)
        return true;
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

bool has_store(const Member& member) {
  return member.trace().store || (member.world() != nullptr && member.world()->venue);
}

Store store_of(const Member& member) {
  const std::optional<Store>& store = member.trace().store;
  const Communicator* world = member.world();
  if (world != nullptr && world->venue && (!store || !world->is_world))
    return {.host = world->venue->host, .port = world->venue->port, .connected = true};
  if (store) return *store;
  return {.host = variable_of(*member.process, "MASTER_ADDR"),
          .port = small_number(variable_of(*member.process, "MASTER_PORT")).value_or(0),
          .connected = world != nullptr};
}

}  // namespace ddpdiag
