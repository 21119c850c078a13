// One extractor for each cause in model/cause.h, in a file of its name. Each gives a fact if the
// evidence fits it. All are asked, in no order that matters.
#pragma once

#include "analyzers/blame/positions.h"

namespace ddpdiag {

using Explanation = std::optional<Fact>;

#define DDPDIAG_DECLARE(cause, name, in_any_job) Explanation cause(const JobFacts& facts);
DDPDIAG_CAUSES(DDPDIAG_DECLARE)
#undef DDPDIAG_DECLARE

// Of the causes that a job in this state may have, and about the ranks of this part of it.
std::vector<Fact> facts_of_causes(const JobFacts& facts);

}  // namespace ddpdiag
