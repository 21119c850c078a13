// Checks a proof against snapshots that were taken after it was made. Nothing is killed as a
// deadlock without this.
//
// It shares no code with the solver, and searches for nothing: it reads each claim's reason off the
// traces again, and sees that the claims it rests on are in the proof.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// False also for a diagnosis without a proof.
bool proof_holds(const JobDiagnosis& diagnosis, std::span<const Snapshot> later);

}  // namespace ddpdiag
