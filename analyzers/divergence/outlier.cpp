#include "analyzers/divergence/outlier.h"

#include <algorithm>
#include <map>

#include "analyzers/divergence/uses.h"
#include "analyzers/program/origin.h"

namespace ddpdiag {
namespace {

// Past these the comparison would be slow.
constexpr std::size_t max_ranks = 1024;
constexpr std::size_t max_places = 16;
constexpr std::size_t max_positions = 64;

// The ranks that wait at one place.
using Place = std::vector<const Side*>;

// How often a rank has called from each place. Nothing for a place that may not be meant for it.
using Position = std::vector<std::optional<std::uint64_t>>;

std::vector<Place> places_of(const std::vector<Side>& ranks) {
  std::map<std::pair<std::string, OpKind>, Place> by_key;
  for (const Side& rank : ranks)
    by_key[{place_key(rank.site()), rank.call->op.kind}].push_back(&rank);
  std::vector<Place> places;
  places.reserve(by_key.size());
  for (auto& entry : by_key) places.push_back(std::move(entry.second));
  return places;
}

bool is_in_group_of(const Side& rank, const Side& caller) {
  return caller.group->end_of(rank.member->rank) != nullptr;
}

std::optional<Position> position_of(const Side& rank, const std::vector<Place>& places) {
  Position position;
  for (const Place& place : places) {
    const auto uses = uses_of(rank.trace(), *place.front());
    if (!uses) return std::nullopt;
    const std::uint64_t count = uses->before(rank.call->order + 1);
    const auto awaits_it = [&](const Side* caller) { return is_in_group_of(rank, *caller); };
    const bool concerns_it = count > 0 || std::ranges::any_of(place, awaits_it);
    position.push_back(concerns_it ? std::optional{count} : std::nullopt);
  }
  return position;
}

bool have_parted(const Position& one, const Position& other) {
  bool more = false;
  bool fewer = false;
  for (std::size_t place = 0; place < one.size(); ++place) {
    if (!one[place] || !other[place]) continue;
    more |= one[place] > other[place];
    fewer |= one[place] < other[place];
  }
  return more && fewer;
}

using Positions = std::map<Position, std::vector<const Side*>>;

bool others_agree(const Positions& positions, const Position& outlier) {
  for (const auto& one : positions) {
    for (const auto& other : positions) {
      if (one.first != outlier && other.first != outlier && have_parted(one.first, other.first))
        return false;
    }
  }
  return true;
}

Side joined(const std::vector<const Side*>& ranks) {
  Side side = *ranks.front();
  for (const Side* rank : ranks) side.ranks.insert(rank->ranks);
  return side;
}

}  // namespace

std::optional<Split> split_at_outlier(const std::vector<Side>& ranks) {
  const auto in_collective = [](const Side& rank) {
    return rank.member->has_history() && rank.end->collective(rank.call->seq) == rank.call;
  };
  if (ranks.size() > max_ranks || !std::ranges::all_of(ranks, in_collective)) return std::nullopt;
  const std::vector<Place> places = places_of(ranks);
  if (places.size() > max_places) return std::nullopt;
  Positions positions;
  for (const Side& rank : ranks) {
    const auto position = position_of(rank, places);
    if (!position || positions.size() > max_positions) return std::nullopt;
    positions[*position].push_back(&rank);
  }

  for (const auto& [position, alike] : positions) {
    std::size_t parted = 0;
    const Side* waiter = nullptr;
    for (const auto& [other_position, others] : positions) {
      if (!have_parted(position, other_position)) continue;
      parted += others.size();
      for (const Side* other : others) {
        const bool waits =
            other->group != alike.front()->group && is_in_group_of(*alike.front(), *other);
        if (waits && waiter == nullptr) waiter = other;
      }
    }
    if (parted > alike.size() && waiter != nullptr && others_agree(positions, position))
      return Split{.sides = {*waiter, joined(alike)}, .unfinished = true, .odd_is_outlier = true};
  }
  return std::nullopt;
}

}  // namespace ddpdiag
