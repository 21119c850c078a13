// What a saved log says in so many words. Unlike a process's trace, it needs no known rank.
#pragma once

#include <cstdint>
#include <string>

#include "analyzers/model/rank_set.h"
#include "analyzers/model/stack.h"

namespace ddpdiag {

enum class StatementKind : std::uint8_t {
  message,    // A line that libraries/messages.h knows.
  exception,  // The text is "Type: message", and the stack is where it was raised.
  timeout,    // A watchdog gave up on a call. The text names the call.
  stack,      // A main thread in a dump of py-spy or faulthandler. The text is its state, if given.
  unclear,    // One of the last lines that look like errors, and that no table knows.
  progress,   // The run's latest line of progress.
  finish,     // The line by which the run is known to have finished.
  aside,      // The text says why another run of the same log leads the report.
};

struct Statement {
  StatementKind kind = StatementKind::message;
  std::string text;
  Rank rank = -1;  // Of the process that it is about. -1 when unknown.
  std::string host;
  int pid = 0;
  Stack stack;
  int group_rank = -1;    // Of a timeout. -1 if its call cannot be compared with another rank's.
  bool survived = false;  // The log shows the job going on afterwards.
  bool inferred = false;  // The rank is the one that its launcher saw fail: no label gives it.
};

}  // namespace ddpdiag
