// A loop that a thread goes round without making a call, and what would let it out:
//
//   while not path.exists():
//       time.sleep(0.2)
#pragma once

#include "analyzers/program/call_path.h"
#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {

struct PollingLoop {
  Frame header;
  std::vector<Frame> exits;    // The tests inside it that lead out.
  bool has_condition = false;  // False for `while True`.
  bool is_while = false;
  std::map<std::string, std::string> values;
};

// The innermost loop around the link's line, unless the rank has made a call from within it, or it
// is a `for` without an exit.
std::optional<PollingLoop> find_polling_loop(const Member& member, const Link& link);

}  // namespace ddpdiag
