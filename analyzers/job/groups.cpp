#include "analyzers/job/groups.h"

#include <algorithm>
#include <numeric>

#include "analyzers/job/circles.h"

namespace ddpdiag {
namespace {

// Ends with equal identities belong together.
struct Identity {
  std::size_t scope;  // From 1: its circle, or with a list, its world's group. Else 0.
  const Communicator* end;

  bool operator<(const Identity& other) const {
    const auto key = [](const Identity& one) {
      const bool is_listed = !one.end->members.empty();
      return std::tuple{one.scope,
                        is_listed,
                        one.scope == 0 && one.end->is_world,
                        one.scope == 0 || is_listed ? one.end->ordinal : 0,
                        std::string_view{one.end->name},
                        std::string_view{one.end->backend}};
    };
    if (key(*this) != key(other)) return key(*this) < key(other);
    return end->members != other.end->members && end->members.items() < other.end->members.items();
  }
};

class GroupFinder {
 public:
  GroupFinder(const Job& job, const StoreServers& servers) : job_{job} {
    std::vector<const Member*> members;
    for (const Member& member : job.members) {
      const auto is_side_group = [](const Communicator& end) { return end.venue && !end.is_world; };
      if (job.has_several_worlds ||
          std::ranges::any_of(member.trace().communicators, is_side_group))
        members.push_back(&member);
    }
    std::size_t scope = 0;
    for (const Circle& circle : find_circles(members, servers, false)) {
      ++scope;
      for (const GroupEndpoint& end : circle) circles_[{end.member, end.communicator}] = scope;
    }
    for (const Member& member : job.members) add_ends_of(member);
  }

  std::vector<Group> finish() && {
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      if (worlds_[index] == 0) place_joiners(groups_[index]);
    }
    for (std::size_t index = 0; index < groups_.size(); ++index) {
      if (worlds_[index] != 0) place_listed(groups_[index], groups_[worlds_[index] - 1]);
      name_members(groups_[index]);
    }
    mark_namesakes();
    return std::move(groups_);
  }

 private:
  // In a job of one world, all that have no venue meet by their names alone, even while they are
  // being created or disagree on their size.
  [[nodiscard]] std::size_t circle_of(const Member& member, const Communicator& end) {
    if (!job_.has_several_worlds && end.is_world) return 0;
    const auto found = circles_.find({&member, &end});
    if (found != circles_.end() && (end.venue || job_.has_several_worlds)) return found->second;
    if (end.state != CommunicatorState::creating) return 0;
    const auto namesake = std::ranges::find_if(circles_, [&](const auto& one) {
      return one.first.second->name == end.name && one.first.second->venue;
    });
    return namesake != circles_.end() ? namesake->second : 0;
  }

  // Returns its group's index.
  std::size_t add_end(const Member& member, const Communicator& end, std::size_t world) {
    const std::size_t scope = end.members.empty() ? circle_of(member, end) : world;
    const auto [entry, is_new] = index_.try_emplace({scope, &end}, groups_.size());
    if (is_new) {
      groups_.push_back({end.name, end.backend});
      worlds_.push_back(end.members.empty() ? 0 : world);
    }
    std::vector<GroupEndpoint>& ends = groups_[entry->second].ends;
    if (ends.empty() || ends.back().member != &member) ends.push_back({&member, &end});
    return entry->second;
  }

  // Only the shim lists a process's groups in the order in which their worlds were made.
  void add_ends_of(const Member& member) {
    const bool is_in_order = member.trace().source == TraceSource::shim;
    std::size_t world = 0;
    if (job_.has_several_worlds && !is_in_order && member.world() != nullptr)
      world = add_end(member, *member.world(), 0) + 1;
    for (const Communicator& end : member.trace().communicators) {
      if (!member.holds(end)) continue;
      const std::size_t group = add_end(member, end, world);
      if (job_.has_several_worlds && is_in_order && end.is_world) world = group + 1;
    }
  }

  static void settle_size(Group& group) {
    for (const GroupEndpoint& end : group.ends)
      group.size = std::max(group.size, end.communicator->size);
    group.size =
        std::clamp(group.size, static_cast<int>(group.by_group_rank.size()), Job::max_world_size);
    group.by_group_rank.resize(group.size, -1);
  }

  // Then the ranks that have yet to join it are known too.
  [[nodiscard]] bool spans_job(const Group& group) const {
    return std::ranges::all_of(group.ends, [&](const GroupEndpoint& end) {
      const Communicator& own = *end.communicator;
      if (!job_.has_several_worlds) return own.is_world || &own == end.member->world();
      return own.is_world && own.size == job_.world_size && own.group_rank == end.rank();
    });
  }

  void place_joiners(Group& group) const {
    group.is_world = spans_job(group);
    if (!group.is_world) group.by_group_rank = group.ends.front().communicator->members.items();
    settle_size(group);
    if (group.is_world && group.size == 0) group.size = job_.world_size;
    group.by_group_rank.resize(group.size, -1);
    if (group.is_world) std::iota(group.by_group_rank.begin(), group.by_group_rank.end(), 0);
    fill_places(group);
  }

  static void place_listed(Group& group, const Group& world) {
    for (const Rank rank : group.ends.front().communicator->members)
      group.by_group_rank.push_back(world.rank_at(rank));
    settle_size(group);
    fill_places(group);
  }

  static void fill_places(Group& group) {
    for (const GroupEndpoint& end : group.ends) {
      const int place = end.communicator->group_rank;
      if (place >= 0 && place < group.size && group.rank_at(place) < 0)
        group.by_group_rank[place] = end.rank();
    }
  }

  void name_members(Group& group) const {
    std::vector<Rank> known;
    for (const GroupEndpoint& end : group.ends) known.push_back(end.rank());
    std::ranges::copy_if(group.by_group_rank, std::back_inserter(known),
                         [](Rank rank) { return rank >= 0; });
    group.members = RankSet{std::move(known)};
    if (group.members.size() == group.ends.size()) return;
    for (const Rank rank : group.members) {
      const Member* member = job_.member(rank);
      if (member != nullptr && member->trace().lacks_groups && group.end_of(rank) == nullptr)
        group.unrecorded.insert(rank);
    }
  }

  // Each world has a group 0, and each replica may open a group "updates". Two lists under one
  // name in one world are a mistake, which its cause words by itself.
  void mark_namesakes() {
    std::map<std::string_view, std::vector<Group*>> by_name;
    for (Group& group : groups_) {
      const Communicator& end = *group.ends.front().communicator;
      if (job_.has_several_worlds || (end.venue && !end.is_world))
        by_name[group.name].push_back(&group);
    }
    for (const auto& [name, groups] : by_name) {
      const auto differs = [&first = groups.front()->members](const Group* one) {
        return one->members != first;
      };
      const bool is_ambiguous = std::ranges::any_of(groups, differs);
      for (Group* group : groups) group->has_namesake = is_ambiguous;
    }
  }

  const Job& job_;
  std::map<std::pair<const Member*, const Communicator*>, std::size_t> circles_;
  std::map<Identity, std::size_t> index_;
  std::vector<Group> groups_;
  std::vector<std::size_t> worlds_;  // For each group, from 1: the one whose ranks it lists.
};

}  // namespace

std::vector<Group> find_groups(const Job& job, const StoreServers& servers) {
  return GroupFinder{job, servers}.finish();
}

}  // namespace ddpdiag
