// What holds processes back on their host: a cgroup's CPU quota, and pressure on memory and I/O.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/proc/cgroup.h"

namespace ddpdiag {

class LoadMonitor {
 public:
  // `members` are the living processes of each set of cgroups.
  void look(const std::map<Cgroups, std::vector<int>>& members, Seconds now);
  // A group whose processes are gone keeps its last readings, for the report at a job's end.
  [[nodiscard]] std::vector<Reading> readings(std::span<const Process> processes) const;

 private:
  struct Periods {
    Seconds time = 0;
    std::uint64_t all = 0;
    std::uint64_t throttled = 0;
  };
  // Shares are of the time since `older`, which lies 10 s back or more once it can.
  struct Quota {
    Periods older;
    Periods newer;
  };

  void look_at_quota(const std::string& folder, const std::vector<int>& pids, Seconds now);
  void set(Reading reading, bool is_abnormal);

  std::map<std::string, Quota> quotas_;
  std::map<std::pair<Sign, std::string>, Reading> readings_;
};

}  // namespace ddpdiag
