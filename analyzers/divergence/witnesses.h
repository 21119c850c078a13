// Two ranks of a small group disagree, and neither is the majority. The ranks of other groups run
// the same lines, and can show which of the two kept to the common path.
#pragma once

#include "analyzers/divergence/split.h"

namespace ddpdiag {

// The ranks outside the split that made the call of `caller` on their way to where `other` is.
// Empty unless they outnumber those that passed over it too.
RankSet witnesses_for(const Job& job, const Side& caller, const Side& other);

}  // namespace ddpdiag
