// What every finding about an edit shows: the table of sides, their lines, and where they parted.
#pragma once

#include "analyzers/explain/edit_words.h"

namespace ddpdiag {

// With the edit's cause, culprits and summary. It has a fix only if the fork is certain.
Finding edit_finding(const JobFacts& facts, const Parting& parting);

// Adds a sentence to the fix.
void add_advice(Finding& finding, const std::string& advice);

// The DDP instance that made the side's call, or null.
const Model* model_of(const RankClass& side);
// The side's own end of the instance that `like` is using.
const Model* same_model(const RankClass& side, const RankClass& like);

}  // namespace ddpdiag
