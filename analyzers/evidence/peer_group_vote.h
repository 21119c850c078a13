// Two ranks of a small group disagree, and neither is the majority. The ranks of other groups run
// the same lines, and can show which of the two kept to the common path.
#pragma once

#include "analyzers/evidence/divergence.h"

namespace ddpdiag {

// Ranks outside the split, by what they did on their way to where `other` is. At most one of the
// two is not empty.
struct PeerGroupVote {
  RankSet made_the_call;  // That of `caller`. They outnumber those that did not.
  RankSet did_not;        // They are most of the ranks that were asked.
};

PeerGroupVote peer_group_vote(const Job& job, const RankClass& caller, const RankClass& other);

}  // namespace ddpdiag
