// Everything that /proc says about one process.
#pragma once

#include <map>

#include "analyzers/model/snapshot.h"
#include "tool/collect/proc/cgroup.h"
#include "tool/collect/proc/task_stat.h"

namespace ddpdiag {

// Turns the CPU times of one process's threads into shares since the previous look.
class CpuMeter {
 public:
  std::optional<double> share(const TaskStat& thread, Seconds now);
  void forget_all_but(const std::vector<Thread>& threads);

 private:
  struct Sample {
    Seconds time = 0;
    Seconds cpu_time = 0;
    std::optional<double> share;
  };
  std::map<int, Sample> samples_;
};

// All but its open files, and its threads' system calls.
// A zombie is gone, with its exit status.
Process read_live_process(const TaskStat& stat, const Cgroups& cgroups, CpuMeter& cpu);

}  // namespace ddpdiag
