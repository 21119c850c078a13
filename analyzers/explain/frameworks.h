// A fix in the terms of the framework that made the call. The cause, the ranks and the lines never
// depend on it.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// Replaces the finding's fix if a known framework lies between the user's line and the call.
void use_frameworks_terms(Finding& finding, const JobFacts& facts);

}  // namespace ddpdiag
