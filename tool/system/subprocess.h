// Other programs, run side by side with their output captured.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/trace.h"
#include "tool/system/spawn.h"

namespace ddpdiag {

struct Outcome {
  // As a shell gives it: 127 if there is no such program. None if it had to be ended.
  std::optional<int> status;
  std::string output;
  std::string errors;  // The end of its stderr.
};

// It has no terminal and no input, and is ended if ddpdiag dies.
class Subprocess {
 public:
  // Throws Error.
  Subprocess(const Words& words, Seconds patience);
  Subprocess(const Subprocess&) = delete;
  ~Subprocess();

  // Reads what has arrived. Returns the outcome once it has ended, run out of patience, or printed
  // more than 256 MiB.
  std::optional<Outcome> check();

  // Returns when one of them has printed something, or after a short while.
  static void wait_for_any(const std::vector<const Subprocess*>& all);

 private:
  int pid_ = 0;
  Seconds deadline_;
  Descriptor output_;
  Descriptor errors_;
  Outcome outcome_;
};

Outcome run_and_wait(const Words& words, Seconds patience);

// The last line of `errors` that says something, or else the exit status.
std::string complaint_of(const Outcome& outcome);

}  // namespace ddpdiag
