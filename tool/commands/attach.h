// `ddpdiag attach`: explains a job that is already running, or lists the jobs of this host.
#pragma once

#include <string>
#include <vector>

#include "tool/cluster/remote/remote_command.h"
#include "tool/collect/discovery/job_watch.h"

namespace ddpdiag {

struct AttachOptions {
  std::vector<int> pids;
  ClusterOptions cluster;
  Seconds watch = default_watch;
  bool allow_idle = false;
  RankSet ranks;
  std::string format = "text";
  std::string out;
  bool verbose = false;
};

// Returns the exit status. Throws Error.
int attach_command(const AttachOptions& options);

}  // namespace ddpdiag
