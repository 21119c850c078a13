// What is kept of each run when `report` is given many.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/report/origin.h"

namespace ddpdiag {

struct PastRun {
  std::string path;
  Origin start;
  Verdict verdict = Verdict::unknown;
  std::map<std::string, int> ranks_by_host;  // A blamed host that was not seen has 0.
  int world_size = 0;

  // Of its first finding, or else of its costliest slowdown.
  std::string cause;
  FaultOrigin origin = FaultOrigin::unknown;
  RankSet culprits;
  std::vector<std::string> hosts;
  std::vector<std::string> bad_hosts;
  std::vector<BadGpu> bad_gpus;
  bool has_finding = false;
  // The bad hosts. Where nothing shows the origin, and a host could be it, the culprits' hosts.
  std::vector<std::string> blamed_hosts;

  [[nodiscard]] bool went_wrong() const {
    return has_finding || (verdict != Verdict::healthy && verdict != Verdict::unknown);
  }
};

PastRun past_run_of(std::string path, const Report& report);

}  // namespace ddpdiag
