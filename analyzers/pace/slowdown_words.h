// Slowdowns as they are reported.
#pragma once

#include "analyzers/pace/slow_ranks.h"

namespace ddpdiag {

Slowdown slow_rank_words(const Job& job, const SlowRanks& slow, Basis basis);
// `is_further`: the saving comes on top of that of slow ranks.
Slowdown uneven_work_words(const Job& job, const TiedRanks& ranks, const UnevenWork& uneven,
                           Basis basis, bool is_further);
Slowdown input_wait_words(const Job& job, const TiedRanks& ranks, double lost_share);

}  // namespace ddpdiag
