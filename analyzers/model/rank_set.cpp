#include "analyzers/model/rank_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

namespace ddpdiag {

RankSet::RankSet(std::vector<Rank> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  ranks_ = std::move(ranks);
}

void RankSet::insert(Rank rank) {
  std::vector<Rank>& ranks = ranks_.edit();
  const auto place = std::lower_bound(ranks.begin(), ranks.end(), rank);
  if (place == ranks.end() || *place != rank) ranks.insert(place, rank);
}

void RankSet::insert(const RankSet& other) {
  if (empty()) *this = other;
  if (other.empty() || identity() == other.identity()) return;
  std::vector<Rank> both;
  std::set_union(begin(), end(), other.begin(), other.end(), std::back_inserter(both));
  ranks_ = std::move(both);
}

RankSet RankSet::without(const RankSet& other) const {
  if (other.size() == 1 && !contains(other.front())) return *this;
  std::vector<Rank> left;
  std::set_difference(begin(), end(), other.begin(), other.end(), std::back_inserter(left));
  RankSet rest;
  rest.ranks_ = std::move(left);
  return rest;
}

bool RankSet::contains(Rank rank) const { return std::binary_search(begin(), end(), rank); }

std::string RankSet::ranges() const {
  constexpr std::size_t room = 15;
  std::string out;
  int shown = 0;
  for (std::size_t first = 0; first < size(); ++shown) {
    if (shown >= 2 && out.size() > room) return fmt::format("{}, ... ({} in all)", out, size());
    std::size_t last = first;
    while (last + 1 < size() && ranks_[last + 1] - 1 == ranks_[last]) ++last;
    out += fmt::format("{}{}", shown > 0 ? ", " : "", ranks_[first]);
    if (last > first) out += fmt::format("-{}", ranks_[last]);
    first = last + 1;
  }
  return out;
}

std::string RankSet::text() const {
  return empty() ? "no rank" : fmt::format("{} {}", verb("rank", "ranks"), ranges());
}

}  // namespace ddpdiag
