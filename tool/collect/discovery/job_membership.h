// Which processes belong to the same job as a given one. It only chooses pids: the analyzers work
// out the ranks.
#pragma once

#include <set>

#include "tool/collect/discovery/process_list.h"

namespace ddpdiag {

// `pid` and what it started; the rank or launcher that started it; and, again and again, the ranks
// that were launched with a member, name the same master or are connected to it.
std::set<int> job_around(const ProcessList& listed, int pid);

// Whether it has a connection to one of its masters.
bool reaches_master(const ListedProcess& entry);

}  // namespace ddpdiag
