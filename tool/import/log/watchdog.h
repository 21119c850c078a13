// What PyTorch's NCCL watchdog prints when a call times out, in the wordings of many versions.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/import/imported_job.h"
#include "tool/import/log/lines.h"

namespace ddpdiag {

class WatchdogReader {
 public:
  void read(const LogLine& line);
  ImportedJob finish() &&;

 private:
  // One rank's view of one group.
  struct Progress {
    std::string group;  // Empty until a line names it.
    bool is_world = false;
    int group_rank = -1;
    std::int64_t enqueued = -1;
    std::int64_t completed = -1;
    std::int64_t failed = 0;  // The call that timed out.
    std::string operation;    // As PyTorch spells it: "_ALLGATHER_BASE".
    std::int64_t elements_in = -1;
    std::int64_t elements_out = -1;
    Stack site;
  };

  void read_report(Rank rank, Progress seen, std::string_view text);
  void read_frame(std::string_view text);
  static void add_communicator(Trace& trace, const Progress& progress);

  std::map<Rank, std::vector<Progress>> ranks_;
  std::map<std::string, RankSet> bare_timeouts_;  // By group: PyTorch 2.15 on names no call.
  std::map<std::string, Rank> stack_writers_;
  std::optional<Rank> latest_stack_;
  bool labelled_ = false;
};

}  // namespace ddpdiag
