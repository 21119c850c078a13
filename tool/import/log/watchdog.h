// What PyTorch's NCCL watchdog prints when a call times out, in the wordings of many versions.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tool/import/imported_job.h"
#include "tool/import/log/lines.h"

namespace ddpdiag {

class WatchdogReader {
 public:
  // Whether the line tells of a timeout.
  bool read(const LogLine& line);
  [[nodiscard]] bool empty() const { return ranks_.empty() && bare_timeouts_.empty(); }

  // A hash of each rank's timeouts, equal in two copies of a log.
  [[nodiscard]] std::map<Rank, std::size_t> digests() const;
  // Adds the ranks of another file of the run.
  void absorb(WatchdogReader other);
  ImportedJob finish() &&;

 private:
  // One rank's view of one group.
  struct Progress {
    std::string group;  // Empty until a line names it.
    std::string description;
    bool is_world = false;
    int group_rank = -1;
    std::int64_t enqueued = -1;
    std::int64_t completed = -1;
    std::int64_t failed = 0;  // The call that timed out.
    std::string operation;    // As PyTorch spells it: "_ALLGATHER_BASE".
    std::int64_t elements_in = -1;
    std::int64_t elements_out = -1;
    Stack site;

    // Each rank numbers its sends, receives and batches by itself.
    [[nodiscard]] bool is_comparable() const {
      return operation != "COALESCED" && operation != "SEND" && !operation.starts_with("RECV");
    }
  };

  void read_report(Rank rank, Progress seen, std::string_view text);
  void read_frame(std::string_view text);
  void complete_from_peers();
  [[nodiscard]] std::set<std::string> ambiguous_groups() const;
  static Statement statement_of(Rank rank, const Progress& progress);
  static void add_communicator(Trace& trace, const Progress& progress);

  std::map<Rank, std::vector<Progress>> ranks_;  // Under -1, those whose rank is not known.
  std::map<Rank, std::string> bare_timeouts_;    // The group: PyTorch 2.15 on names no call.
  std::map<std::string, Rank> stack_writers_;
  std::optional<Rank> latest_stack_;
  bool labelled_ = false;
};

}  // namespace ddpdiag
