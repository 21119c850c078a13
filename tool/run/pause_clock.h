// Notices the times in which ddpdiag does not run, as when a scheduler suspends it with the job.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// A thread of its own keeps time, since a look at many hosts can take long without any pause.
class PauseClock {
 public:
  // The thread inherits the caller's blocked signals. Without one, a long look counts as a pause.
  void start();

  // A time in which the job did not run, though ddpdiag did.
  void add(Pause pause);

  // Up to this moment.
  std::vector<Pause> pauses();

  // Notes that ddpdiag runs now.
  void beat();

 private:
  std::recursive_mutex mutex_;
  Seconds last_beat_ = 0;
  std::vector<Pause> pauses_;
  std::jthread thread_;
};

}  // namespace ddpdiag
