// A job's steps, waits and slowdowns. They never bear on its verdict.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/model/pace.h"

namespace ddpdiag {

// A job that hangs or has failed has slowdowns only if its finished calls show them.
JobPace pace_of(const Job& job, bool is_in_trouble);

}  // namespace ddpdiag
