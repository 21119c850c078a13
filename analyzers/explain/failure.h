// What the findings about a rank that failed have in common.
#pragma once

#include "analyzers/explain/awaited_rank.h"

namespace ddpdiag {

// The ranks that failed after the culprits, those that still wait, and whom the launcher blames.
void add_aftermath(Finding& finding, const JobFacts& facts);

// The kernel's lines that hold `words`, from the member's host.
std::vector<std::string> kernel_lines(const Member& member, std::string_view words);

}  // namespace ddpdiag
