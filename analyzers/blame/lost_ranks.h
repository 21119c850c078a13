// Damage to a bundle or a ring takes ranks out of sight. That must not move the blame.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/job/job.h"

namespace ddpdiag {

// For a job that was read from damaged input. Its facts stay only if the lost ranks could not
// have changed them.
void doubt_blame(std::vector<Fact>& told, const Job& job);

}  // namespace ddpdiag
