// `ddpdiag collect`: prints this host's snapshot, for `ddpdiag report` to read with other hosts'.
#pragma once

#include <vector>

#include "tool/collect/discovery/job_watch.h"

namespace ddpdiag {

struct CollectOptions {
  std::vector<int> pids;
  std::string slurm_job;
  Seconds watch = default_watch;
};

// Returns the exit status. Throws Error.
int collect_command(const CollectOptions& options);

}  // namespace ddpdiag
