// What the findings about a living rank that others wait for have in common.
#pragma once

#include "analyzers/explain/finding_parts.h"
#include "analyzers/progress/holdup.h"

namespace ddpdiag {

enum class Doing : std::uint8_t { unknown, left, stopped, blocked, busy };

struct Laggard {
  const Member* member = nullptr;
  std::vector<Link> chain;
};

std::vector<Laggard> find_laggards(const Situation& situation, Doing doing);

// The lines and evidence of the first laggard, for all of them. The caller adds summary and fix.
Finding laggard_finding(Cause cause, const Situation& situation,
                        const std::vector<Laggard>& laggards);

// "rank 1 is DOING while ranks 0, 2 wait for it." DOING is said only of the ranks that it is true
// of.
std::string laggard_summary(const Situation& situation, const std::vector<Laggard>& laggards,
                            std::string (*doing)(const Laggard&));

// "Its last call was all_reduce #12 in group 0, at train.py:61." Returns its site.
Stack add_last_call(Finding& finding, const Member& member);

// " at train.py:17", or nothing if the link is at no line of the user's.
std::string at_line(const Link& link);

}  // namespace ddpdiag
