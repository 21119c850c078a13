// The call paths whose conditions a report may come to show the values of.
#pragma once

#include <span>

#include "analyzers/program/call_path.h"

namespace ddpdiag {

// Adds where its threads are, and the sites of its oldest unfinished calls. A rank that never made
// such a call may have parted from this one on the way to it.
void add_present_paths(const Process& process, std::vector<CallPath>& paths);

// Adds the sites of its latest calls: ranks on other hosts may be at one that it has left out.
void add_recent_paths(const Process& process, std::vector<CallPath>& paths);

}  // namespace ddpdiag
