// Turns the PIDs on the command line into what the collector is asked for.
#pragma once

#include <span>

#include "tool/collect/collector.h"

namespace ddpdiag {

// The jobs that `pids` belong to; every job of this host if there are none. Throws Error for a PID
// that is gone or is no part of a training job.
CollectRequest find_jobs(std::span<const int> pids, Collector& collector);

// The process that a thread belongs to: top and htop show thread ids too.
int process_of(int id);

}  // namespace ddpdiag
