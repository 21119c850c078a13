// Reads the lines of one file, and splits them into runs.
#pragma once

#include <functional>

#include "tool/import/log/run_reader.h"

namespace ddpdiag {

class RunSplitter {
 public:
  // Takes each run that said anything, with what parts it from the one before.
  using Sink = std::function<void(LoggedRun, Boundary)>;

  explicit RunSplitter(Sink sink) : sink_{std::move(sink)} {}

  // Both throw Error.
  void read(const LogLine& line);
  void finish() { end_run(); }

  [[nodiscard]] Attention attention() const;

 private:
  void split(Boundary boundary);
  void end_run();
  // Whether the line is part of something that goes on in the next ones.
  bool hand_out(const LogLine& line);

  Sink sink_;
  RunReader run_;
  // Only at its end does a traceback show whether it is the launcher's, or of the next run.
  TracebackParser tracebacks_{writer_of};
  Boundary boundary_ = Boundary::none;  // Before `run_`.
  int lines_to_watch_ = 0;
};

}  // namespace ddpdiag
