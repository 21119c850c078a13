// Takes snapshots of this host's processes. `run`, `attach` and `collect` all use it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/proc/tcp_table.h"
#include "tool/collect/sampling/sampler.h"

namespace ddpdiag {

struct CollectRequest {
  std::vector<int> pids;
  // Processes that left a ring here are in the snapshot even when they are gone.
  std::vector<std::string> ring_folders;
  bool native_stacks = false;  // The slowest step.
  // For a job that moves: rings and samples, and nothing of a process's memory or open files.
  bool is_glance = false;
  std::size_t threads = 1;  // That may read processes side by side.
};

// CPU shares and idle times compare a snapshot with the collector's previous one.
class Collector {
 public:
  Collector();
  ~Collector();

  // From now on, ranks get profiles: those with rings in these folders, and any in a snapshot.
  void start_sampling(SamplingRate rate, const CollectRequest& request);

  TcpTables& tcp_tables();

  // Never fails for one process: what could not be read is in its `gaps`.
  Snapshot take(const CollectRequest& request);

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace ddpdiag
