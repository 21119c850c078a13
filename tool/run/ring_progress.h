// The cheap look at the rings, several times a second, that decides when a snapshot is worth
// taking.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzers/model/trace.h"
#include "tool/collect/ring/ring_image.h"

namespace ddpdiag {

// Something that has not moved for a while.
struct IdlePeriod {
  enum class Kind : std::uint8_t {
    all_wait,  // Each rank of a job has a thread in a wait.
    wait,      // A thread in one wait, or a job with an unfinished call.
    silence,   // A thread, or a job, that makes no call.
    failure,   // A rank has just failed while others wait. Its launcher will end them.
  };

  Kind kind = Kind::silence;
  std::uint64_t id = 0;  // The same for as long as it lasts.
  Seconds length = 0;
};

struct RingProgress {
  Seconds idle = 0;  // Of the job that has gone longest without any call.
  std::vector<IdlePeriod> idle_periods;
  Seconds progress_at = 0;  // The latest of any rank.
  bool has_called = false;
};

struct FinishedRing {
  std::uint64_t inode = 0;
  int pid = 0;  // 0 in another PID namespace.
  Seconds started_at = 0;
  std::uint64_t bytes = 0;
};

class ProgressMonitor {
 public:
  explicit ProgressMonitor(std::string folder);

  RingProgress take();

  // As of the last pulse. Nothing for a process without a ring.
  [[nodiscard]] std::optional<Seconds> last_progress_of(int pid) const;

  [[nodiscard]] std::vector<FinishedRing> finished() const;
  void remove(std::uint64_t inode);

 private:
  struct Watched {
    std::optional<RingFile> file;  // Closed once its process is gone.
    RingCounters last;
    bool has_had_children = false;
    Seconds seen_alive_at = 0;
    Seconds raised_at = 0;    // When it was last seen to have printed a traceback.
    std::uint64_t bytes = 0;  // Once it is closed.
  };

  static bool may_poll_for_nodes(Watched& launcher);
  void find_new_rings();
  bool has_vanished(Watched& watched) const;
  void update(std::uint64_t inode, const std::string& path, Watched& watched) const;

  std::string folder_;
  std::uint64_t own_namespace_;
  std::map<std::uint64_t, std::pair<std::string, Watched>> rings_;  // By inode: rings are renamed.
};

}  // namespace ddpdiag
