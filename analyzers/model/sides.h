// The one rule for which side is at fault when nothing but the sides' sizes tells them apart.
#pragma once

#include <span>

#include "analyzers/model/rank_set.h"

namespace ddpdiag {

struct Minority {
  RankSet ranks;        // All outside the largest side. Empty if there is only one side.
  bool is_tie = false;  // No side is the largest, so `ranks` holds every side.
};

Minority minority_of(std::span<const RankSet> sides);
Minority minority_of(const RankSet& one, const RankSet& other);

// For a side that is accused only for its absence, which in a tie accuses nobody.
bool is_outnumbered(const RankSet& side, const RankSet& other);

}  // namespace ddpdiag
