// The one rule for which side is at fault when nothing but the sides' sizes tells them apart.
#pragma once

#include <map>
#include <span>

#include "analyzers/model/rank_set.h"

namespace ddpdiag {

struct Minority {
  RankSet ranks;        // All outside the largest side. Empty if there is only one side.
  bool is_tie = false;  // No side is the largest, so `ranks` holds every side.
};

Minority minority_of(std::span<const RankSet> sides);
Minority minority_of(const RankSet& one, const RankSet& other);

template <typename Key>
Minority minority_of(const std::map<Key, RankSet>& by_key) {
  std::vector<RankSet> sides;
  sides.reserve(by_key.size());
  for (const auto& [key, ranks] : by_key) sides.push_back(ranks);
  return minority_of(sides);
}

// For a side that is accused only for its absence, which in a tie accuses nobody.
bool is_outnumbered(const RankSet& side, const RankSet& other);

}  // namespace ddpdiag
