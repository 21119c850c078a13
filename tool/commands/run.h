// ddpdiag run: starts a command with the shim preloaded, and explains its hangs and crashes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/trace.h"

namespace ddpdiag {

struct RunOptions {
  std::vector<std::string> command;
  std::optional<Seconds> stall;
  bool kill = false;
  bool kill_ranks = false;
  Seconds grace = 300;
  std::string on_hang;
  Seconds on_hang_limit = 30;
  bool allow_idle = false;
  bool strict = false;
  bool verbose = false;
  std::string out;
  std::string metrics;
};

int run_command(const RunOptions& options);

}  // namespace ddpdiag
