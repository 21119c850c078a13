// Where the ranks look for their store, with names resolved as on their own hosts.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

bool is_loopback(std::string_view address);

// The name itself if its address is unknown.
std::string resolved(const Member& member, const std::string& host);

// Names for one machine count as one master.
std::string master_of(const Member& member);

// "listens", "is connected", "tries to connect".
std::string progress_of(const Member& member);

}  // namespace ddpdiag
