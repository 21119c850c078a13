// What the user's source shows of a program's plans for a call that fails or never returns.
#pragma once

#include <optional>

#include "analyzers/model/snapshot.h"
#include "analyzers/program/outline.h"

namespace ddpdiag {

// The line aborts a process group or a communicator.
bool aborts_group(std::string_view line);

class ErrorHandlers {
 public:
  explicit ErrorHandlers(const Sources& sources) : sources_{sources} {}

  // Where the program would catch c10d's error, raised at the top of this stack, and go on:
  //
  //   try:
  //       dist.all_reduce(metrics)
  //   except RuntimeError:
  //       metrics = None
  [[nodiscard]] std::optional<Frame> survivor_of(const Stack& stack) const;

  // A line that aborts a group, in one of the stack's files.
  [[nodiscard]] std::optional<Frame> abort_near(const Stack& stack) const;

 private:
  const Sources& sources_;
};

}  // namespace ddpdiag
