// How ranks ended: torchrun's failure summary, and the tracebacks that PyTorch labels by rank.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tool/import/imported_job.h"
#include "tool/import/log/lines.h"

namespace ddpdiag {

class TorchrunReader {
 public:
  void read(const LogLine& line);
  // Whether torchrun has reported this rank's end, so that more output is from another run.
  [[nodiscard]] bool has_ended(Rank rank) const { return summarised_.contains(rank); }
  ImportedJob finish() &&;

 private:
  // One failure in a summary. Several hosts' summaries may be interleaved.
  struct Entry {
    std::string host;
    std::optional<Rank> rank;
    bool in_traceback = false;
  };

  void read_rank_output(Rank rank, std::string_view text);
  void read_summary(std::string_view text);
  void read_exit(Rank rank, std::string_view value);
  void continue_traceback(std::string_view text);
  Entry& entry_for(std::string_view prefix, bool starts);

  ImportedJob job_;
  std::map<std::string, Entry> entries_;  // By writer.
  std::string latest_writer_;
  std::size_t traceback_column_ = 0;
  std::map<int, int> closing_signals_;  // By pid.
  std::set<Rank> summarised_;
  int endings_ = 0;
};

}  // namespace ddpdiag
