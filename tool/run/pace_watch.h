// Looks at a job now and then while it moves: for slowdowns, and for the metrics file.
#pragma once

#include "tool/run/announcer.h"
#include "tool/run/watcher.h"

namespace ddpdiag {

class PaceWatch {
 public:
  PaceWatch(std::string metrics_file, Watcher& watcher, PeerWatchers& watchers,
            Announcer& announcer);

  void tick();
  // For a verdict that must not wait for the next look: a hang, or the job's end.
  void write_metrics_now(const DiagnosedSnapshots& seen);
  // Says so, unless this job's slowdown has been told.
  void tell_slowdown(const DiagnosedSnapshots& seen);

 private:
  std::unique_ptr<DiagnosedSnapshots> look(bool moves, bool may_tell);
  void write_metrics(const JobDiagnosis& judged, const DiagnosedSnapshots& seen, bool waits);
  void look_for_slowdown(std::unique_ptr<DiagnosedSnapshots> own);

  std::string metrics_file_;
  Watcher& watcher_;
  PeerWatchers& watchers_;
  Announcer& announcer_;
  IoProcess writing_;
  Seconds metrics_due_ = 0;
  std::optional<Seconds> first_call_;
  Seconds check_due_ = 0;
  bool has_told_ = false;
  bool has_written_ = false;
  bool has_failed_ = false;
};

}  // namespace ddpdiag
