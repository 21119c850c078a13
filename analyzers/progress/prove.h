// Reads a proof out of the solver's answer: one reason for each thing that can never happen,
// starting from one thread whose program cannot go on.
#pragma once

#include "analyzers/progress/wait_model.h"

namespace ddpdiag {

// Without its sentences. Nothing if every rank's program could still go on.
std::optional<Proof> prove_deadlock(const Job& job, const WaitModel& model,
                                    const std::vector<WaitEdge>& edges);

}  // namespace ddpdiag
