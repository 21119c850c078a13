// What every finding about a split shows: the table of sides, their lines, and what set them apart.
#pragma once

#include "analyzers/explain/evidence.h"

namespace ddpdiag {

// `suspect` decides a tie, and its lines come first. The caller adds the summary and the fix.
Finding split_finding(Cause cause, const Situation& situation, const Side* suspect);

// In a tie it names `left`, unless the ranks of other groups left the loop when it did.
Finding left_loop_finding(Cause cause, const Situation& situation, const Side& left);

// Shows the loop that `looping` is in and `left` is not.
void add_loop(Finding& finding, const Side& left, const Side& looping);

// The DDP instance that made the side's call, or null.
const Model* model_of(const Side& side);
// The side's own end of the instance that `like` is using.
const Model* same_model(const Side& side, const Side& like);

}  // namespace ddpdiag
