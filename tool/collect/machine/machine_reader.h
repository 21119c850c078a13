// Adds to a host's snapshots what its GPUs, ports, cgroups and mounts show.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tool/collect/machine/gpu_monitor.h"
#include "tool/collect/machine/load.h"
#include "tool/collect/machine/mounts.h"
#include "tool/collect/machine/ports.h"

namespace ddpdiag {

class MachineReader {
 public:
  // Takes the first readings, with which later ones are compared. For the main thread.
  MachineReader();

  // A close look, or the first after a process failed, waits for drivers and mounts to answer.
  // Others take what is at hand.
  void add_readings(Snapshot& snapshot, bool is_close);

 private:
  void name_gpus(std::vector<Process>& processes);
  void look_at_load(const Snapshot& snapshot);

  GpuMonitor gpus_;
  PortMonitor ports_;
  LoadMonitor load_;
  MountMonitor mounts_;
  std::map<int, std::string> gpus_by_pid_;  // NCCL's memory goes with its process.
  std::set<int> failed_;
  std::vector<Reading> full_disks_;
  Seconds ports_read_at_ = 0;
  Seconds load_read_at_ = 0;
};

}  // namespace ddpdiag
