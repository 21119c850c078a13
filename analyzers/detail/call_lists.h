// Picks the calls to show of one rank, or of two around the point at which they parted.
#pragma once

#include "analyzers/blame/job_facts.h"
#include "analyzers/detail/details.h"

namespace ddpdiag {

// Both fill `call_count` and `calls`, of which there are at most `most`.
void list_latest_calls(RankDetail& detail, const Job& job, std::size_t most);
// Returns whether they have parted.
bool list_calls_side_by_side(RankDetail& one, RankDetail& other, const JobFacts& facts,
                             std::size_t most);

}  // namespace ddpdiag
