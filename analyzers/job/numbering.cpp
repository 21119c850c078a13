#include "analyzers/job/numbering.h"

#include <algorithm>

#include "analyzers/job/placement.h"

namespace ddpdiag {
namespace {

std::optional<Place> by_launcher(const Member& member) {
  return place_by_environment(*member.process);
}

// For a program that sets RANK and WORLD_SIZE anew before it makes its world.
std::optional<Place> by_torchrun(const Member& member) {
  const auto rank = small_number(variable_of(*member.process, "LOCAL_RANK"));
  const auto size = small_number(variable_of(*member.process, "LOCAL_WORLD_SIZE"));
  return rank && size ? std::optional{Place{*rank, *size}} : std::nullopt;
}

std::optional<Place> by_first_world(const Member& member) {
  const auto& all = member.trace().communicators;
  const auto first = std::ranges::find_if(all, &Communicator::is_world);
  return first == all.end() ? std::nullopt : std::optional{Place{first->group_rank, first->size}};
}

std::optional<int> number_by(std::span<World* const> worlds,
                             std::optional<Place> (*place_of)(const Member&)) {
  std::map<Rank, Member*> numbered;
  std::set<int> sizes;
  for (World* world : worlds) {
    for (Member& member : world->members) {
      const auto place = place_of(member);
      if (!place || place->rank < 0 || place->world_size < member.world_size ||
          place->rank >= place->world_size || !numbered.emplace(place->rank, &member).second)
        return std::nullopt;
      sizes.insert(place->world_size);
    }
  }
  if (sizes.size() > 1) return std::nullopt;
  for (const auto& [rank, member] : numbered) member->rank = rank;
  return *sizes.begin();
}

// The trouble is most likely in a world that the others wait for, so a culprit keeps the number
// that its own log shows.
const World* leading_world(std::span<World* const> worlds, std::span<const Circle* const> shared) {
  std::set<int> lagging;
  for (const Circle* circle : shared) {
    const auto count = [](const GroupEndpoint& end) { return end.communicator->collective_count; };
    const std::uint64_t most = count(std::ranges::max(*circle, {}, count));
    for (const GroupEndpoint& end : *circle) {
      if (count(end) < most) lagging.insert(end.member->world_id);
    }
  }
  return *std::ranges::max_element(worlds, {}, [&](const World* world) {
    const Member& first = world->members.front();
    const bool waits = std::ranges::any_of(
        world->members, [](const Member& one) { return !one.is_gone() && !one.blocked.empty(); });
    return std::tuple{first.world() == nullptr || first.world()->is_world,
                      lagging.contains(first.world_id), waits};
  });
}

}  // namespace

int number_ranks(std::span<World* const> worlds, std::span<const Circle* const> shared) {
  for (const auto place_of : {by_launcher, by_torchrun, by_first_world}) {
    if (const auto size = number_by(worlds, place_of)) return *size;
  }
  const World* leading = leading_world(worlds, shared);
  int size = 0;
  for (const Member& member : leading->members)
    size = std::max({size, member.world_size, member.rank + 1});
  for (World* world : worlds) {
    if (world == leading) continue;
    std::ranges::stable_sort(world->members, {}, &Member::own_rank);
    for (Member& member : world->members) member.rank = size++;
  }
  return size;
}

}  // namespace ddpdiag
