// Which side of a divergence is at fault. Every cause takes its culprits from here.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/evidence/divergence_kind.h"

namespace ddpdiag {

struct Suspects {
  RankSet ranks;
  const RankClass* side = nullptr;  // The one to speak of.
  Strength strength = Strength::hint;
  bool is_tie = false;  // Nothing tells the sides apart, so all are named.
  RankSet voters;       // Ranks of other groups that did as the other side did.
};

// The smaller sides. In a tie: the side that the ranks of other groups outvote, else the one that
// stopped stepping or made the extra call, else all.
Suspects suspects_of(const Job& job, const Divergence& divergence, const DivergenceKind& reading);

}  // namespace ddpdiag
