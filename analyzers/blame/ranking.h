// The one ranking. A fact follows from another that came before it on some rank or in a log,
// or from one on a rank that it waits for. What follows from nothing is put in order by a tuple,
// with no weights, so that it does not matter which cause was asked first.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// The facts to tell of one part of a job, the root first.
std::vector<Fact> rank_facts(std::span<const Fact> found, const JobFacts& facts);

// Those of all independent parts, the best founded part first. No rank is accused twice.
std::vector<Fact> join_parts(std::vector<std::vector<Fact>> parts);

}  // namespace ddpdiag
