// `ddpdiag report`: explains a job from what it left behind.
#pragma once

#include <string>
#include <vector>

#include "analyzers/model/rank_set.h"

namespace ddpdiag {

struct ReportOptions {
  std::vector<std::string> paths;
  RankSet ranks;
  std::string format = "text";
  std::string out;
  std::string sysroot;  // What the files that cores name lie under.
  bool verbose = false;
};

// Returns the exit status. Throws Error.
int report_command(const ReportOptions& options);

}  // namespace ddpdiag
