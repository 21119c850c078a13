// A proof's steps and assumptions, as the report gives them.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// The job's proof with its sentences, if it has one.
std::optional<Proof> proof_in_words(const JobFacts& facts);

}  // namespace ddpdiag
