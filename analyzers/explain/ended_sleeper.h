// When one rank fails, its launcher ends the rest. One of them may have hung already, and would
// hang again once the failure is fixed.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// Adds a fact for such a rank, if others waited for it and it made no call after it was seen so.
void add_ended_sleeper(std::vector<Fact>& told, const JobFacts& facts);

}  // namespace ddpdiag
