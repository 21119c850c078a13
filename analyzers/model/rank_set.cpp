#include "analyzers/model/rank_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

namespace ddpdiag {

RankSet::RankSet(std::vector<Rank> ranks) : ranks_{std::move(ranks)} {
  std::sort(ranks_.begin(), ranks_.end());
  ranks_.erase(std::unique(ranks_.begin(), ranks_.end()), ranks_.end());
}

void RankSet::insert(Rank rank) {
  const auto place = std::lower_bound(ranks_.begin(), ranks_.end(), rank);
  if (place == ranks_.end() || *place != rank) ranks_.insert(place, rank);
}

void RankSet::insert(const RankSet& other) {
  std::vector<Rank> both;
  std::set_union(begin(), end(), other.begin(), other.end(), std::back_inserter(both));
  ranks_ = std::move(both);
}

RankSet RankSet::without(const RankSet& other) const {
  RankSet rest;
  std::set_difference(begin(), end(), other.begin(), other.end(), std::back_inserter(rest.ranks_));
  return rest;
}

bool RankSet::contains(Rank rank) const { return std::binary_search(begin(), end(), rank); }

std::string RankSet::ranges() const {
  constexpr int max_ranges = 6;
  std::string out;
  int shown = 0;
  for (std::size_t first = 0; first < size(); ++shown) {
    if (shown == max_ranges) return fmt::format("{}, ... ({} in all)", out, size());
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
