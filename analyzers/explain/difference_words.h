// Says in which settings the culprits alone differ from the other ranks.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// "Unlike ranks 0-2, rank 3 has `--log_freq 3` instead of `4`." Empty if there is nothing to say.
std::string difference_sentence(const Job& job, const RankSet& odd);

// Where the calls cannot tell which side is at fault, of one of the sides.
void add_differences(Finding& finding, const Job& job);

}  // namespace ddpdiag
