// Ranks that raised an exception, and then made calls on their way out:
//
//   atexit.register(dist.barrier)
//   for batch in loader:
//       step(batch)  # Raises on one rank, whose barrier then meets the others' all_reduce.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

struct CleanUp {
  const Member* member = nullptr;
  PythonException exception;
  Stack site;                    // Of the last call of its clean-up.
  std::uint64_t first_call = 0;  // By Call::order.
  bool is_at_exit = false;       // In `atexit` or `__del__`, after the program itself has ended.
  // All ranks may be meant to come this way: it called sys.exit(), or the handler does not end it.
  bool may_be_planned = false;
};

// In order of rank. A handler after which the rank goes on with its loop is no clean-up.
std::vector<CleanUp> find_clean_ups(const Job& job);

}  // namespace ddpdiag
