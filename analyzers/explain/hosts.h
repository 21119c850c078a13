// Where in a cluster a finding points.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// Each once, in order of rank. Ranks that were not seen have none.
std::vector<std::string> hosts_of(const Job& job, const RankSet& ranks);

std::vector<std::string> names_of(const std::vector<const Snapshot*>& hosts);

// Gives a finding its culprits' hosts, unless it has hosts of its own, and says which they are if
// the job has several.
void add_hosts(Finding& finding, const Job& job);

// A sentence for each reason why hosts were asked in vain.
std::vector<std::string> silent_host_notes(std::span<const Snapshot> snapshots);

}  // namespace ddpdiag
