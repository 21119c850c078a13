// What a rank's threads are doing when they are not blocked in communication.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// Its script has returned or raised, though its process may live on.
bool has_left(const Member& member);

// Its main thread is destroying a group other than the default one, which a program may do at its
// end or at any time before.
bool destroys_subgroup(const Member& member);

// Its script is over, and it is in exit handlers or waits for its threads.
bool is_shutting_down(const Member& member);

// Whether the wait holds up the rank's program. A background thread that listens does not.
bool holds_up_rank(const Member& member, const Blocked& blocked, bool listens);

// The thread that runs the rank's training: the main one, unless that only waits for another.
const Thread* leading_thread(const Member& member);

}  // namespace ddpdiag
