// torchrun's agents meet before they start any rank. One that never gets past that stands in for
// the ranks that it was to start.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

bool is_waiting_agent(const Process& process);

// Gives the member the store that its command line names, and returns the ranks that it stands for.
// None if it is no waiting agent, or if its ranks would be chosen in the rendezvous.
std::vector<Rank> stand_in_for_ranks(Member& agent);

}  // namespace ddpdiag
