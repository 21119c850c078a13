// Turns the PIDs on the command line into what the collector is asked for.
#pragma once

#include <span>

#include "tool/collect/collector.h"

namespace ddpdiag {

struct JobQuery {
  std::vector<int> pids;                       // With none, every job of this host,
  std::string slurm_job;                       // or only those in these Slurm jobs: "7,8".
  std::vector<std::string> abandoned_folders;  // Searched for the ring of a PID that is gone.
};

// Throws Error for a PID that is gone or is a lone program that has nothing to do with training.
CollectRequest find_jobs(const JobQuery& query, Collector& collector);

// The process that a thread belongs to: top and htop show thread ids too.
int process_of(int id);

}  // namespace ddpdiag
