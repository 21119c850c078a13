// Whether a thread that is seen in a wait must stay there until what it waits for has happened.
// How long it has been there proves nothing: pinning memory alone can take many seconds.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

// For the wait that a hook shows.
Blocked judge_recorded_wait(const Member& member, const Thread& thread, const Wait& wait);

// For a wait that only the thread's stacks show. `wait` lists the calls that it may be for.
Blocked judge_inferred_wait(const Process& process, const Thread& thread, Wait wait);

}  // namespace ddpdiag
