// Matches the ranks' ends of each group, and works out which of the job's ranks its members are.
//
// A group with a list of members is known by its world, name, backend, list and ordinal. The list
// holds ranks of that world, which need not be the job's. For the other groups, see circles.h.
#pragma once

#include "analyzers/job/store_servers.h"

namespace ddpdiag {

std::vector<Group> find_groups(const Job& job, const StoreServers& servers);

}  // namespace ddpdiag
