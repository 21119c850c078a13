// How ranks ended: torchrun's failure line and summary, and the tracebacks that PyTorch labels.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tool/import/imported_job.h"
#include "tool/import/log/lines.h"
#include "tool/import/log/tracebacks.h"

namespace ddpdiag {

// "failed (exitcode: -9) local_rank: 1 (pid: 4101)". A copy may lack the summary that follows it.
struct LocalFailure {
  Rank local_rank = 0;
  int pid = 0;
  int exit_code = 0;  // Minus the signal, for a process that died of one.
};

struct Endings {
  ImportedJob job;
  RankSet summarised;
  std::vector<LocalFailure> failures;
  std::map<int, int> closing_signals;  // By pid.
};

// Gives `job` the ranks that only torchrun's single lines tell of.
void add_local_ranks(ImportedJob& job, const Endings& endings);

class TorchrunReader {
 public:
  // Whether the line is a field of the summary.
  bool read(const LogLine& line, TracebackParser& tracebacks);
  void see_rank(Rank rank) { endings_.job.ranks[rank]; }
  void see_uncaught_exception(Rank rank);
  [[nodiscard]] const Endings& endings() const { return endings_; }
  // Some host's summary has named a rank, and not yet its exit code.
  [[nodiscard]] bool is_in_entry() const { return open_entries_ > 0; }
  Endings finish() &&;

 private:
  // One failure in a summary. Several hosts' summaries may be interleaved.
  struct Entry {
    std::string host;
    std::optional<Rank> rank;
  };

  bool read_summary(std::string_view text, TracebackParser& tracebacks);
  void read_exit(Rank rank, std::string_view value);
  Entry& entry_for(std::string_view prefix, bool starts);

  Endings endings_;
  std::map<std::string, Entry> entries_;  // By writer.
  std::string latest_writer_;
  int open_entries_ = 0;
  int ending_count_ = 0;
};

}  // namespace ddpdiag
