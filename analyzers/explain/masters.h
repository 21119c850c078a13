// Where the ranks look for their store, with names resolved as on their own hosts.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// Names for one machine count as one master.
std::string master_of(const Member& member);

// "listens", "is connected", "tries to connect".
std::string progress_of(const Member& member);

}  // namespace ddpdiag
