// Gathers what any number of saved logs say, and sorts it into jobs. A log passes through layers:
// its container (text/exports.h), its lines (lines.h), its runs (run_splitter.h), a reader for each
// kind of line (run_reader.h), and the matching of what those found (run.h).
#pragma once

#include <deque>
#include <functional>
#include <string_view>
#include <vector>

#include "tool/import/log/run_identity.h"
#include "tool/import/log/run_reader.h"

namespace ddpdiag {

class LogReader {
 public:
  // Gives the next piece of a log, in whole lines, or an empty one at its end.
  using Pieces = std::function<std::string_view()>;

  // Both return whether they recognised anything, and throw Error. A `name` such as "rank3.log"
  // gives the rank of what has no label.
  bool add(std::string_view log, std::string_view name = {});
  bool add(const Pieces& next, std::string_view name);

  // Whether a log that starts so can be read piece by piece.
  static bool can_stream(std::string_view start);

  // In the order in which the logs show them.
  std::vector<ImportedJob> finish() &&;

 private:
  struct Kept {
    RunIdentity identity;
    LoggedRun run;
    std::size_t size = 0;
    std::size_t file = 0;  // The number of the last one that added to it.

    void absorb(Kept other);
  };

  bool add_text(const Pieces& next, std::string_view name, LineSplitter::Records records);
  void add_run(LoggedRun run, Boundary boundary);

  std::deque<Kept> runs_;
  std::size_t files_ = 0;
  std::size_t size_ = 0;
  std::size_t dropped_runs_ = 0;
};

}  // namespace ddpdiag
