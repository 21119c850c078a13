// How far each rank got in meeting the others.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// Its default group is up.
bool is_established(const Member& member);

// It has begun to look for the others, and has not found them all.
bool is_starting(const Member& member);

// The process of the member's host that listens on the port, or null.
const Process* listener_on(const Member& member, int port);

}  // namespace ddpdiag
