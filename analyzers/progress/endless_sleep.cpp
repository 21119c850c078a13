#include "analyzers/progress/endless_sleep.h"

#include "analyzers/libraries/c10d_frames.h"

namespace ddpdiag {

std::optional<LastSleep> endless_sleep_of(const Process& process, Seconds now) {
  std::optional<LastSleep> found;
  for (const Thread& thread : process.threads) {
    if (thread.python.empty()) continue;
    if (!waits_for_own_process(thread) || thread.wait || is_in_communication(thread.python))
      return std::nullopt;
    if (!found || user_frames(found->stack).empty()) found = {thread.python, now};
  }
  if (!found) return found;
  for (Frame& frame : found->stack.edit()) frame.locals.clear();
  return found;
}

}  // namespace ddpdiag
