#include "analyzers/blame/suspects.h"

#include "analyzers/evidence/peer_group_vote.h"

namespace ddpdiag {
namespace {

// The ranks of other groups that did as `reading.side` did.
RankSet voters_for_side(const Job& job, const Split& split, const Reading& reading) {
  const Side& other = split.other_than(*reading.side);
  if (reading.kind == Reading::Kind::extra_call)
    return peer_group_vote(job, *reading.side, other).made_the_call;
  const bool left =
      reading.kind == Reading::Kind::left_loop || reading.kind == Reading::Kind::skipped_backward;
  return left ? peer_group_vote(job, other, *reading.side).did_not : RankSet{};
}

}  // namespace

Suspects suspects_of(const Job& job, const Split& split, const Reading& reading) {
  if (split.is_tie() && split.sides.size() == 2 && reading.side != nullptr) {
    const RankSet voters = voters_for_side(job, split, reading);
    const Side& side = voters.empty() ? *reading.side : split.other_than(*reading.side);
    return {side.ranks, &side, voters.empty() ? Strength::hint : Strength::majority, false, voters};
  }
  Suspects suspects{.side = &split.odd(),
                    .strength = split.is_tie() ? Strength::hint : Strength::majority,
                    .is_tie = split.is_tie()};
  for (const Side& side : split.sides) {
    if (split.is_tie() || &side != &split.usual()) suspects.ranks.insert(side.ranks);
  }
  return suspects;
}

RankSet smaller_or_both(const RankSet& one, const RankSet& other) {
  RankSet ranks = one.size() < other.size() ? one : other;
  if (one.size() == other.size()) ranks.insert(one);
  return ranks;
}

}  // namespace ddpdiag
