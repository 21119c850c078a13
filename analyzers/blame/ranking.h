// Puts hypotheses in order by a tuple, with no weights, so that it does not matter which cause was
// asked first: nothing contradicts it; it does not follow from another; the waiting ranks that it
// explains; its strongest fact; fewer culprits.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

struct Ranked {
  Finding finding;
  bool is_consequence = false;  // A rank's end that the first one's wrong data may have brought on.
  bool ties_with_first = false;
};

// Leaves out the rest of what only follows from another.
std::vector<Ranked> rank_hypotheses(std::vector<Hypothesis> hypotheses, const JobFacts& facts);

}  // namespace ddpdiag
