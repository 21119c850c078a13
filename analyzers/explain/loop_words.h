// What a finding says of the loop that a rank goes round, or of the sample that it works on.
#pragma once

#include "analyzers/evidence/polling_loop.h"
#include "analyzers/explain/awaited_rank.h"

namespace ddpdiag {

// Adds its exits and its values. The line that decides whether it goes on comes first.
void add_polling_loop(Finding& finding, const Member& member, const PollingLoop& loop);

// "the loop at train.py:29 goes on while `not ready`", to begin a fix.
std::string what_ends(const Member& member, const PollingLoop& loop);

// Adds what the link works on to the values, and returns ", with index = 77", or nothing.
std::string add_numbers(Finding& finding, const Member& member, const Link& link);

}  // namespace ddpdiag
