// The process groups that torch.distributed lists in its own Python variables.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/collect/python/python_heap.h"
#include "tool/flight_recorder/recorder_trace.h"

namespace ddpdiag {

struct ProcessGroups {
  Rank rank = -1;
  Address rank_address = 0;  // Where the default group keeps that, and then its size.
  int creation_count = 0;
  std::vector<RecorderGroup> groups;     // The default group first.
  std::map<Address, std::string> names;  // By the ProcessGroup object.
};

// `module` is torch.distributed.distributed_c10d, or 0.
ProcessGroups read_process_groups(const PythonHeap& heap, Address module);

}  // namespace ddpdiag
