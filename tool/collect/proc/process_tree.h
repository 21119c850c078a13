// The processes of this host and their parents.
#pragma once

#include <map>
#include <vector>

#include "tool/collect/proc/task_stat.h"

namespace ddpdiag {

using ProcessTable = std::map<int, TaskStat>;

// Every process but the kernel's own, zombies included.
ProcessTable read_process_table();

// The processes below `pid`, at any depth, zombies included.
std::vector<int> descendants_in(const ProcessTable& table, int pid);

// The living processes below `pid`, at any depth.
std::vector<int> descendants_of(int pid);

// Whether its present parent only adopted it. The kernel does not record that: this judges by
// sessions and by what the parent is.
bool looks_adopted(const TaskStat& process);

}  // namespace ddpdiag
