// A job is a world, with all others that share a group or a launcher with it: trainers and the
// engines that they send weights to, or the ranks that went on in a smaller world.
#include <algorithm>
#include <numeric>

#include "analyzers/job/agent.h"
#include "analyzers/job/groups.h"
#include "analyzers/job/nccl_calls.h"
#include "analyzers/job/numbering.h"
#include "analyzers/job/placement.h"
#include "analyzers/job/startup.h"

namespace ddpdiag {
namespace {

// Sets of worlds, by Member::world_id. Each is known by its first.
class Unions {
 public:
  explicit Unions(std::size_t count) : firsts_(count) {
    std::iota(firsts_.begin(), firsts_.end(), 0);
  }

  int first_of(int world) {
    while (firsts_[world] != world) world = firsts_[world] = firsts_[firsts_[world]];
    return world;
  }

  void unite(int one, int other) {
    const auto [first, later] = std::minmax({first_of(one), first_of(other)});
    firsts_[later] = first;
  }

 private:
  std::vector<int> firsts_;
};

// A stale rank and a new one look as if they shared their only world, and were told apart before.
bool joins_worlds(const Circle& circle) {
  const auto is_elsewhere = [&](const GroupEndpoint& end) {
    return end.member->world_id != circle.front().member->world_id;
  };
  const auto is_latest_world = [](const GroupEndpoint& end) {
    const Communicator& latest = *end.member->world();
    return end.communicator->created_at >= latest.created_at || end.communicator == &latest ||
           (end.communicator->venue && latest.venue &&
            end.communicator->venue->port == latest.venue->port &&
            end.communicator->ordinal == latest.ordinal && end.communicator->size == latest.size);
  };
  // A program without c10d takes its widest communicator for its world, whoever else is in it.
  const auto uses_c10d = [](const GroupEndpoint& end) { return has_store(*end.member); };
  return std::ranges::any_of(circle, is_elsewhere) && std::ranges::all_of(circle, uses_c10d) &&
         std::ranges::any_of(circle, [&](const GroupEndpoint& end) {
           return !end.communicator->is_world || is_starting(*end.member) || !is_latest_world(end);
         });
}

// One launcher's ranks may make several smaller worlds.
void unite_by_launcher(std::span<const Member* const> members, Unions& unions) {
  std::map<std::tuple<const Snapshot*, int, std::string, std::string>, std::vector<const Member*>>
      launches;
  for (const Member* member : members) {
    const Process& process = *member->process;
    if (process.parent_pid <= 0 || variable_of(process, "RANK").empty()) continue;
    launches[{member->snapshot, process.parent_pid, variable_of(process, "LOCAL_WORLD_SIZE"),
              variable_of(process, "TORCHELASTIC_RESTART_COUNT")}]
        .push_back(member);
  }
  for (const auto& [launch, ranks] : launches) {
    std::set<std::string> numbers;
    bool has_smaller_world = false;
    for (const Member* member : ranks) {
      numbers.insert(variable_of(*member->process, "RANK") + ' ' +
                     variable_of(*member->process, "LOCAL_RANK"));
      const auto launched = [&](const char* name) {
        return small_number(variable_of(*member->process, name)).value_or(0);
      };
      has_smaller_world |=
          is_established(*member) &&
          member->world_size < std::max(launched("WORLD_SIZE"), launched("LOCAL_WORLD_SIZE"));
    }
    if (!has_smaller_world || numbers.size() < ranks.size()) continue;
    for (const Member* member : ranks) unions.unite(ranks.front()->world_id, member->world_id);
  }
}

// It has been in two default groups that differ in size or in its place.
bool has_changed_worlds(const Member& member) {
  const auto& all = member.trace().communicators;
  if (member.trace().source == TraceSource::flight_recorder) {
    // PyTorch's recorder shows only that there was an earlier one.
    const auto launched = place_by_environment(*member.process);
    return member.world() != nullptr && member.world()->ordinal > 0 && launched &&
           launched->rank != member.own_rank && !member.is_imported();
  }
  return member.trace().store && std::ranges::any_of(all, [&](const Communicator& end) {
           return end.is_world && end.venue &&
                  (end.group_rank != member.own_rank || end.size != member.world_size ||
                   end.venue->port != store_of(member).port ||
                   (end.venue->port == 0 && !store_of(member).host.ends_with(end.venue->host)));
         });
}

// Whoever starts engines or helpers ends them with a signal once the work is done.
void note_dismissals(std::span<World* const> worlds) {
  const bool one_has_finished = std::ranges::any_of(worlds, [](const World* world) {
    return std::ranges::all_of(
        world->members, [](const Member& one) { return one.is_gone() && !one.ended_badly(); });
  });
  for (World* world : worlds) {
    for (Member& member : world->members) {
      const Process& process = *member.process;
      const bool was_signalled =
          process.sent_signal && process.sent_signal->sender_pid != process.pid;
      const bool outlived_rank = member.helps != nullptr && member.helps->ending &&
                                 process.ending &&
                                 member.helps->ending->time < process.ending->time;
      member.was_dismissed =
          outlived_rank || (was_signalled && (member.helps != nullptr || one_has_finished));
    }
  }
}

Job assemble(std::span<World* const> worlds, std::span<const Circle* const> shared,
             const NcclCensus& census, const StoreServers& servers) {
  Job job;
  job.has_several_worlds =
      worlds.size() > 1 || std::ranges::any_of(worlds.front()->members, has_changed_worlds);
  note_dismissals(worlds);
  if (job.has_several_worlds) job.world_size = number_ranks(worlds, shared);
  std::vector<Member> members;
  for (World* world : worlds) {
    job.is_assumed |= world->is_assumed;
    std::ranges::move(world->members, std::back_inserter(members));
  }
  std::ranges::stable_sort(members, {}, &Member::rank);
  for (Member& member : members) {
    if (!job.has_several_worlds)
      job.world_size = std::max({job.world_size, member.world_size, member.rank + 1});
    const bool is_double = !job.members.empty() && job.members.back().rank == member.rank;
    (is_double ? job.doubles : job.members).push_back(std::move(member));
  }
  job.world_size = std::min(job.world_size, Job::max_world_size);
  add_nccl_calls(job, census);
  job.groups = find_groups(job, servers);
  for (Group& group : job.groups) {
    if (!group.ends.front().communicator->venue) complete_nccl_group(group, job, census);
  }
  return job;
}

std::vector<World> worlds_of(std::span<const Snapshot> snapshots, const NcclCensus& census,
                             const StoreServers& servers) {
  std::vector<Member> members;
  for (const Snapshot& snapshot : snapshots)
    std::ranges::move(place_ranks(snapshot, census), std::back_inserter(members));
  settle_agents(members);
  std::erase_if(members, [](const Member& member) { return member.rank >= Job::max_world_size; });
  std::vector<World> worlds = find_worlds(std::move(members), servers);
  for (World& world : worlds) {
    for (Member& member : world.members) {
      member.own_rank = member.rank;
      member.world_id = static_cast<int>(&world - worlds.data());
    }
  }
  return worlds;
}

}  // namespace

std::vector<Job> find_jobs(std::span<const Snapshot> snapshots) {
  const NcclCensus census{snapshots};
  const StoreServers servers{snapshots};
  std::vector<World> worlds = worlds_of(snapshots, census, servers);

  std::vector<const Member*> members;
  for (const World& world : worlds) {
    for (const Member& member : world.members) {
      if (worlds.size() > 1 && !member.is_imported()) members.push_back(&member);
    }
  }
  std::vector<Circle> shared = find_circles(members, servers, true);
  std::erase_if(shared, [](const Circle& circle) { return !joins_worlds(circle); });
  Unions unions{worlds.size()};
  for (const Circle& circle : shared) {
    for (const GroupEndpoint& end : circle)
      unions.unite(circle.front().member->world_id, end.member->world_id);
  }
  unite_by_launcher(members, unions);

  std::map<int, std::pair<std::vector<World*>, std::vector<const Circle*>>> parts;
  for (World& world : worlds)
    parts[unions.first_of(world.members.front().world_id)].first.push_back(&world);
  for (const Circle& circle : shared)
    parts[unions.first_of(circle.front().member->world_id)].second.push_back(&circle);
  std::vector<const Snapshot*> silent_hosts;
  for (const Snapshot& snapshot : snapshots) {
    if (!snapshot.out_of_reach.empty()) silent_hosts.push_back(&snapshot);
  }
  std::vector<Job> jobs;
  jobs.reserve(parts.size());
  for (const auto& [first, part] : parts)
    jobs.emplace_back(assemble(part.first, part.second, census, servers)).silent_hosts =
        silent_hosts;
  return jobs;
}

}  // namespace ddpdiag
