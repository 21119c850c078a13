// The one way in which `attach` and `top` come to a verdict on a running job.
#pragma once

#include "analyzers/model/diagnosis.h"
#include "tool/collect/discovery/job_watch.h"

namespace ddpdiag {

// A snapshot can hold several jobs. The one whose rank was named comes first.
Diagnosis diagnose_for(std::span<const Snapshot> snapshots, const std::vector<int>& pids);

// Watches until a deadlock is proven or the watch is over, and returns the look that decides. A job
// that moves is spared native stacks unless they are wanted. Throws Error.
Snapshot watch_job(JobWatch& watch, const std::vector<int>& pids, bool wants_stacks);

}  // namespace ddpdiag
