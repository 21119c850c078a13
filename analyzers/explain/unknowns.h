// Says what was not seen of a job, and what that leaves open.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

std::vector<std::string> unknowns_of(const JobFacts& facts, const JobDiagnosis& diagnosis);

std::string why_no_rank(std::span<const Snapshot> snapshots);

void add_gaps_of_hosts(std::vector<std::string>& unknowns, std::span<const Snapshot> snapshots);

}  // namespace ddpdiag
