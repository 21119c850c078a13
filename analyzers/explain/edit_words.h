// What a finding says of an edit: its summary, why its culprits are named, and their fork.
#pragma once

#include "analyzers/evidence/fork.h"
#include "analyzers/explain/finding_parts.h"

namespace ddpdiag {

// The edited call's site, without the lines of a helper that other calls go through too.
Stack shown_site(const Edit& edit);

// "rank 1 skipped the all_gather at train.py:40, which it had made 7 times before."
std::string edit_summary(const Edit& edit);

// Adds what the ranks' earlier calls, or other ranks, show of which side strayed.
void add_reason(Finding& finding, const Edit& edit);

// Adds that the calls have been paired wrongly since the edit.
void add_drift(Finding& finding, const Edit& edit);

// It has no candidates where the sides are at one line.
Parting fork_of(const JobFacts& facts);

}  // namespace ddpdiag
