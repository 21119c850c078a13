// Says what was not seen of a job, and what that leaves open.
#pragma once

#include "analyzers/causes/causes.h"

namespace ddpdiag {

std::vector<std::string> unknowns_of(const Situation& situation, const JobDiagnosis& diagnosis);

}  // namespace ddpdiag
