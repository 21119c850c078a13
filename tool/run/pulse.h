// The cheap look at the rings, several times a second, that decides when a snapshot is worth
// taking.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "analyzers/model/trace.h"
#include "tool/collect/ring/ring_image.h"

namespace ddpdiag {

struct Pulse {
  // Of the job that has gone longest without progress, and of the one that has while a rank waits.
  Seconds idle = 0;
  Seconds idle_waiting = 0;
  // Changes when an idle job's ranks enter or leave a wait, or end.
  std::uint64_t fingerprint = 0;
  Seconds progress_at = 0;  // The latest of any rank.
  bool has_called = false;
};

class PulseMonitor {
 public:
  explicit PulseMonitor(std::string folder) : folder_{std::move(folder)} {}

  Pulse take();

  // As of the last pulse. Nothing for a process without a ring.
  [[nodiscard]] std::optional<Seconds> last_progress_of(int pid) const;

 private:
  struct Watched {
    std::optional<RingFile> file;  // Closed once its process is gone.
    RingPulse last;
    bool has_had_children = false;
  };

  static bool may_poll_for_nodes(Watched& launcher);
  void find_new_rings();
  void update(const std::string& path, Watched& watched);

  std::string folder_;
  std::map<std::uint64_t, std::pair<std::string, Watched>> rings_;  // By inode: rings are renamed.
};

}  // namespace ddpdiag
