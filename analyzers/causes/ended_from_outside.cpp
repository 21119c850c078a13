// Only a log states this cause. For a job that `run` saw interrupted there is no finding.
#include "analyzers/causes/causes.h"

namespace ddpdiag {

Explanation ended_from_outside(const JobFacts& /*facts*/) { return std::nullopt; }

}  // namespace ddpdiag
