// The positions of facts that rest on the ranks' calls.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// Just before the call that each rank waits for, or else after its last.
When before_waits(const JobFacts& facts, const RankSet& ranks);

// The fact of a disagreement between calls, which lies at JobFacts::divergence. Without one, the
// calls are older than any that are still recorded.
Fact disagreement(Finding finding, Strength strength, const JobFacts& facts);

}  // namespace ddpdiag
