// Whether a timeout that the program chose can still end a wait. One that is long past never will:
// NCCL's watchdog, for one, can be told to do nothing.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// The part of the last `duration` before the snapshot in which ddpdiag ran.
Seconds without_pauses(const Snapshot& snapshot, Seconds duration);

// Until the timeout has plainly not come. Nothing if its length is unknown. `since` is when the
// thread began to wait, if that is what the timeout counts from.
std::optional<Seconds> time_left_of(const Member& member, Seconds timeout, Seconds since = 0);

bool may_time_out(const Member& member, const Wait& wait);
bool may_time_out(const GroupEndpoint& end, const Call& call);

}  // namespace ddpdiag
