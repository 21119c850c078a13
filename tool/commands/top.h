// `ddpdiag top`: a live view of a job's ranks on this host.
#pragma once

#include <string>
#include <vector>

namespace ddpdiag {

struct TopOptions {
  std::vector<int> pids;
  bool once = false;
  bool allow_idle = false;
  std::string format = "text";
};

// Returns the exit status. Throws Error.
int top_command(const TopOptions& options);

}  // namespace ddpdiag
