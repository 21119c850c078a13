// Damage to a bundle or a ring takes ranks out of sight. That must not move the blame.
#pragma once

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// For a job that was read from damaged input. Its findings stay only if the lost ranks could not
// have changed them.
void doubt_blame(JobDiagnosis& job, const RankSet& unseen);

}  // namespace ddpdiag
