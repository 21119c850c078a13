#include "analyzers/evidence/diverged_ranks.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "analyzers/evidence/site_call_counts.h"
#include "analyzers/libraries/call_site.h"

namespace ddpdiag {
namespace {

// Past these the counts would be slow to compare, and only routines are.
constexpr std::size_t max_places = 16;
constexpr std::size_t max_positions = 64;

// A place at which ranks wait.
struct Place {
  const RankClass* like = nullptr;
  std::set<const Group*> groups;
  std::unordered_set<Rank> concerns;  // The members of those groups.
};

// How often a rank has called from each place. Nothing for a place that may not be meant for it.
using Standing = std::vector<std::optional<std::uint64_t>>;

std::vector<Place> places_of(const std::vector<RankClass>& ranks) {
  std::map<std::pair<std::string, OpKind>, Place> by_key;
  for (const RankClass& rank : ranks) {
    Place& place = by_key.try_emplace({place_key(rank.site()), rank.call->op.kind}, Place{&rank})
                       .first->second;
    if (!place.groups.insert(rank.group).second) continue;
    for (const GroupEndpoint& end : rank.group->ends) place.concerns.insert(end.rank());
  }
  std::vector<Place> places;
  places.reserve(by_key.size());
  for (auto& entry : by_key) places.push_back(std::move(entry.second));
  return places;
}

std::optional<Standing> position_of(const RankClass& rank, const std::vector<Place>& places,
                                    SiteCallCounts& counts) {
  Standing position;
  for (const Place& place : places) {
    const auto count = counts.before(rank.trace(), *place.like, rank.call->order + 1);
    if (!count) return std::nullopt;
    position.push_back(count > 0U || place.concerns.contains(rank.member->rank) ? count
                                                                                : std::nullopt);
  }
  return position;
}

bool have_parted(const Standing& one, const Standing& other) {
  bool more = false;
  bool fewer = false;
  for (std::size_t place = 0; place < one.size(); ++place) {
    if (!one[place] || !other[place]) continue;
    more |= one[place] > other[place];
    fewer |= one[place] < other[place];
  }
  return more && fewer;
}

using Positions = std::map<Standing, std::vector<const RankClass*>>;

bool others_agree(const Positions& positions, const Standing& outlier) {
  for (const auto& one : positions) {
    for (const auto& other : positions) {
      if (one.first != outlier && other.first != outlier && have_parted(one.first, other.first))
        return false;
    }
  }
  return true;
}

RankClass joined(const std::vector<const RankClass*>& ranks) {
  RankClass side = *ranks.front();
  for (const RankClass* rank : ranks) side.ranks.insert(rank->ranks);
  return side;
}

// Between the ranks and one that waits for them.
std::optional<Divergence> beside_waiter(const std::vector<const RankClass*>& diverged,
                                        const std::vector<const RankClass*>& others,
                                        const WaitGraph& graph) {
  const auto waiter = std::ranges::find_if(others, [&](const RankClass* other) {
    return graph.need_of(other->member->rank)->awaited.contains(diverged.front()->member->rank);
  });
  if (waiter == others.end()) return std::nullopt;
  return Divergence{
      .sides = {**waiter, joined(diverged)}, .unfinished = true, .odd_is_outlier = true};
}

std::optional<Divergence> by_counts(const std::vector<RankClass>& ranks, const WaitGraph& graph,
                                    SiteCallCounts& counts) {
  const auto in_collective = [](const RankClass& rank) {
    return rank.member->has_history() && rank.end->collective(rank.call->seq) == rank.call;
  };
  if (!std::ranges::all_of(ranks, in_collective)) return std::nullopt;
  const std::vector<Place> places = places_of(ranks);
  if (places.size() > max_places) return std::nullopt;
  Positions positions;
  for (const RankClass& rank : ranks) {
    const auto position = position_of(rank, places, counts);
    if (!position || positions.size() > max_positions) return std::nullopt;
    positions[*position].push_back(&rank);
  }

  for (const auto& [position, alike] : positions) {
    std::vector<const RankClass*> parted;
    for (const auto& [other_position, others] : positions) {
      if (have_parted(position, other_position))
        parted.insert(parted.end(), others.begin(), others.end());
    }
    if (parted.size() <= alike.size() || !others_agree(positions, position)) continue;
    if (auto divergence = beside_waiter(alike, parted, graph)) return divergence;
  }
  return std::nullopt;
}

// The stages of a pipeline make different calls, so each is compared only with its own past.
std::optional<Divergence> by_routine(const std::vector<RankClass>& ranks, const WaitGraph& graph,
                                     SiteCallCounts& counts) {
  std::map<Routine, std::vector<const RankClass*>> by;
  for (const RankClass& rank : ranks) by[counts.routine_of(rank)].push_back(&rank);
  const auto& broken = by[Routine::broken];
  const auto& kept = by[Routine::kept];
  const auto is_like_first = [&](const RankClass* one) {
    return same_place(one->site(), broken.front()->site());
  };
  if (broken.empty() || broken.size() > kept.size() || !by[Routine::unknown].empty() ||
      !std::ranges::all_of(broken, is_like_first))
    return std::nullopt;
  // Of two sides, the one that is at a new call may only be the first to get there.
  const RankClass& first = *broken.front();
  const bool is_new = !is_transfer(first.call->op.kind) &&
                      counts.before(first.trace(), first, first.call->order) == 0U;
  return is_new && broken.size() == kept.size() ? std::nullopt : beside_waiter(broken, kept, graph);
}

}  // namespace

std::optional<Divergence> split_at_outlier(const std::vector<RankClass>& ranks,
                                           const WaitGraph& graph) {
  SiteCallCounts counts;
  auto divergence = by_counts(ranks, graph, counts);
  return divergence ? divergence : by_routine(ranks, graph, counts);
}

}  // namespace ddpdiag
