// Why a stalled job might go on by itself.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// For a likely deadlock, the threads and waits that keep it from being proven. For a job that may
// be an idle server, that it may be.
void add_ways_out(Finding& finding, const JobFacts& facts);

}  // namespace ddpdiag
