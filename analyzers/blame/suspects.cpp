#include "analyzers/blame/suspects.h"

#include "analyzers/evidence/peer_group_vote.h"

namespace ddpdiag {
namespace {

// The ranks of other groups that did as `reading.side` did.
RankSet voters_for_side(const Job& job, const Divergence& divergence,
                        const DivergenceKind& reading) {
  const RankClass& other = divergence.other_than(*reading.side);
  if (reading.kind == DivergenceKind::Kind::extra_call)
    return peer_group_vote(job, *reading.side, other).made_the_call;
  const bool left = reading.kind == DivergenceKind::Kind::left_loop ||
                    reading.kind == DivergenceKind::Kind::skipped_backward;
  return left ? peer_group_vote(job, other, *reading.side).did_not : RankSet{};
}

}  // namespace

Suspects suspects_of(const Job& job, const Divergence& divergence, const DivergenceKind& reading) {
  if (divergence.is_tie() && divergence.sides.size() == 2 && reading.side != nullptr) {
    const RankSet voters = voters_for_side(job, divergence, reading);
    const RankClass& side = voters.empty() ? *reading.side : divergence.other_than(*reading.side);
    return {side.ranks, &side, voters.empty() ? Strength::hint : Strength::majority, false, voters};
  }
  Suspects suspects{.side = &divergence.odd(),
                    .strength = divergence.is_tie() ? Strength::hint : Strength::majority,
                    .is_tie = divergence.is_tie()};
  for (const RankClass& side : divergence.sides) {
    if (divergence.is_tie() || &side != &divergence.usual()) suspects.ranks.insert(side.ranks);
  }
  return suspects;
}

}  // namespace ddpdiag
