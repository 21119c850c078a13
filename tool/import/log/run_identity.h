// What tells whether two files, or two parts of one, are of the same run.
#pragma once

#include "tool/import/log/run.h"

namespace ddpdiag {

class RunIdentity {
 public:
  explicit RunIdentity(const LoggedRun& run);

  // They name the same process or communicator.
  [[nodiscard]] bool is_tied_to(const RunIdentity& other) const;
  [[nodiscard]] bool contradicts(const RunIdentity& other) const;
  // Of a later part of one log: it tells anew what became of a rank or a host, as after a restart.
  [[nodiscard]] bool is_repeated_by(const RunIdentity& later) const;
  void absorb(RunIdentity other);

 private:
  struct Seen {
    std::string host;
    int pid = 0;
    std::size_t last_words = 0;  // A hash of its exception or its timeouts.
  };

  [[nodiscard]] bool is_of_other_hosts(const RunIdentity& other) const;
  void add_rank(Rank rank, const std::string& host, int pid);
  void add_statement(const Statement& statement);

  std::map<Rank, Seen> ranks_;
  std::set<int> pids_;
  std::set<std::string> communicators_;
  int world_size_ = 0;
  std::optional<int> minute_;
  std::string fault_;  // The kind of the first one that it states.
  std::set<std::string> launcher_hosts_;
  bool has_launcher_ = false;
  bool has_timeouts_ = false;
  bool has_errors_ = false;
  bool has_ras_ = false;
  bool has_py_spy_ = false;
};

}  // namespace ddpdiag
