// Decides, while the command runs, when a job has hung and when it has moved again.
#pragma once

#include <functional>
#include <memory>

#include "tool/collect/collector.h"
#include "tool/run/cohort.h"

namespace ddpdiag {

class Watcher {
 public:
  Watcher(std::string ring_folder, Seconds stall, std::function<std::vector<int>()> processes,
          Cohort& cohort);

  enum class News : std::uint8_t { none, hang, moved_again };

  // To be called a few times a second.
  News tick();

  // The command is being signalled. A job that was idle is reported as it was last seen, since
  // its ranks may be dying already.
  News interrupt();

  // The hang that was last reported and not withdrawn, or null.
  [[nodiscard]] const Sighting* hang() const { return hang_.get(); }
  [[nodiscard]] Seconds idle() const { return pulse_.idle; }

  // Looks again, and returns whether the hang is still there.
  bool confirm_hang();

  // After the command has ended: the hang that it ended in, or else what the rings say.
  std::unique_ptr<Sighting> finish();

  Snapshot take(bool native_stacks);

 private:
  [[nodiscard]] bool is_time_to_look(Seconds now);
  [[nodiscard]] bool hung_job_moved() const;
  void defer_to_cohort();
  News look();
  std::unique_ptr<Sighting> sight(bool native_stacks);

  std::string ring_folder_;
  Seconds stall_;
  std::function<std::vector<int>()> processes_;
  Cohort& cohort_;
  Collector collector_;
  PulseMonitor monitor_;
  Pulse pulse_;
  std::unique_ptr<Sighting> hang_;
  std::unique_ptr<Sighting> last_look_;
  std::uint64_t looked_at_fingerprint_ = 0;
  Seconds looked_at_ = 0;
  Seconds pause_ = 0;
  std::optional<Seconds> interrupted_at_;
};

}  // namespace ddpdiag
