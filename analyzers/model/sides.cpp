#include "analyzers/model/sides.h"

#include <algorithm>
#include <array>

namespace ddpdiag {

Minority minority_of(std::span<const RankSet> sides) {
  if (sides.size() < 2) return {};
  const std::size_t most = std::ranges::max_element(sides, {}, &RankSet::size)->size();
  const bool is_tie = std::ranges::count(sides, most, &RankSet::size) > 1;
  std::vector<Rank> ranks;
  for (const RankSet& side : sides) {
    if (is_tie || side.size() < most) ranks.insert(ranks.end(), side.begin(), side.end());
  }
  return {RankSet{std::move(ranks)}, is_tie};
}

Minority minority_of(const RankSet& one, const RankSet& other) {
  return minority_of(std::array{one, other});
}

bool is_outnumbered(const RankSet& side, const RankSet& other) {
  return side.size() < other.size();
}

}  // namespace ddpdiag
