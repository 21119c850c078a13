// What every finding about a split shows: the table of sides, their lines, and what set them apart.
#pragma once

#include "analyzers/explain/finding_parts.h"

namespace ddpdiag {

// With the suspects as its culprits, and their lines first. The caller adds the summary and the
// fix.
Finding split_finding(Cause cause, const JobFacts& facts);

// "rank 0 WHAT more often than ranks 1-2, and fell behind", or the reverse if those are the
// culprits.
std::string drift_summary(const JobFacts& facts, std::string_view what);

// Shows the loops that `looping` is in and `left` is not.
void add_loop(Finding& finding, const RankClass& left, const RankClass& looping);

// The DDP instance that made the side's call, or null.
const Model* model_of(const RankClass& side);
// The side's own end of the instance that `like` is using.
const Model* same_model(const RankClass& side, const RankClass& like);

}  // namespace ddpdiag
