// What the findings about a living rank that others wait for have in common.
#pragma once

#include "analyzers/explain/finding_parts.h"
#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {

enum class Doing : std::uint8_t { unknown, left, stopped, blocked, busy };

struct AwaitedRank {
  const Member* member = nullptr;
  std::vector<Link> chain;
};

std::vector<AwaitedRank> find_awaited_ranks(const JobFacts& facts, Doing doing);

// The lines and evidence of the first laggard, for all of them. The caller adds summary and fix.
Finding awaited_rank_finding(Cause cause, const JobFacts& facts,
                             const std::vector<AwaitedRank>& awaited_ranks);

// "rank 1 is DOING while ranks 0, 2 wait for it." DOING is said only of the ranks that it is true
// of.
std::string awaited_rank_summary(const JobFacts& facts,
                                 const std::vector<AwaitedRank>& awaited_ranks,
                                 std::string (*doing)(const AwaitedRank&));

// "Its last call was all_reduce #12 in group 0, at train.py:61." Returns its site.
Stack add_last_call(Finding& finding, const Member& member);

// " at train.py:17", or nothing if the link is at no line of the user's.
std::string at_line(const Link& link);

}  // namespace ddpdiag
