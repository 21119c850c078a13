// Decides, while the command runs, when a job has hung, when it is to be ended, and when it has
// moved again.
#pragma once

#include <functional>
#include <memory>

#include "tool/collect/collector.h"
#include "tool/run/job_writes.h"
#include "tool/run/kill_hold.h"
#include "tool/run/look_schedule.h"
#include "tool/run/pause_clock.h"
#include "tool/run/peer_watchers.h"
#include "tool/run/ring_budget.h"

namespace ddpdiag {

struct WatchLimits {
  Seconds stall = 0;
  std::optional<Seconds> kill_stall;  // Nothing if no hang is to be ended.
  KillScope kill_scope = KillScope::command;
  Seconds grace = 0;
  bool allow_idle = false;
  bool keeps_long_waits = false;
};

class Watcher {
 public:
  Watcher(std::vector<std::string> command, std::string ring_folder, const WatchLimits& limits,
          std::function<std::vector<int>()> processes, PeerWatchers& watchers);

  // Once the command has been forked.
  void start();

  enum class News : std::uint8_t { none, hang, moved_again, long_wait, long_wait_over };

  News tick();
  [[nodiscard]] Seconds time_to_next_tick() const;

  // As of the last tick. Nothing before any rank has made one.
  [[nodiscard]] std::optional<Seconds> last_call_at() const { return last_call_at_; }

  // The command is being signalled. A job that was idle is reported as it was last seen, since
  // its ranks may be dying already.
  News interrupt();

  // The hang that was last reported and not withdrawn, or null.
  [[nodiscard]] const DiagnosedSnapshots* hang() const { return hang_.get(); }
  // Hangs are to be ended, this is a checked deadlock that cannot recover or a stall past its
  // limit, and nothing holds the kill up.
  [[nodiscard]] bool is_fatal() const { return hang_ && is_fatal_; }

  // A wait that is no stall yet, judged as if it were: all that is known if the job is killed now.
  [[nodiscard]] const DiagnosedSnapshots* long_wait() const { return long_wait_.get(); }

  // Those of this host that a kill would cut short now.
  std::vector<std::string> own_writes();
  [[nodiscard]] const KillHold& hold() const { return hold_; }

  // These ranks have been ended. They are left out from now on, and their hang is over.
  void forget(const std::vector<int>& pids);

  // After the command has ended: the hang that it ended in, or else what the rings say.
  std::unique_ptr<DiagnosedSnapshots> finish(bool command_was_killed);

  Snapshot take(bool native_stacks) { return collect({.native_stacks = native_stacks}); }
  Snapshot glance() { return collect({.is_glance = true}); }

 private:
  Snapshot collect(CollectRequest request);
  [[nodiscard]] bool has_moved_since(const DiagnosedSnapshots& seen) const;
  [[nodiscard]] std::unique_ptr<DiagnosedSnapshots> last_look_as_stall(Seconds now);
  News note_long_wait();
  bool is_to_end(const DiagnosedSnapshots& seen, bool is_proven);
  [[nodiscard]] bool is_news(const JobDiagnosis& job) const;
  void drop_hang();
  void drop_old_rings();
  bool discount_suspension(const DiagnosedSnapshots& seen);
  News look();
  bool confirm_hang(const DiagnosedSnapshots& first);

  std::vector<std::string> command_;
  std::string ring_folder_;
  WatchLimits limits_;
  std::function<std::vector<int>()> processes_;
  PeerWatchers& watchers_;
  Collector collector_;
  ProgressMonitor monitor_;
  RingBudget budget_;
  LookSchedule schedule_;
  PauseClock clock_;
  KillHold hold_;
  JobWrites writes_;
  std::unique_ptr<DiagnosedSnapshots> hang_;
  bool is_fatal_ = false;
  std::unique_ptr<DiagnosedSnapshots> last_look_;
  std::unique_ptr<DiagnosedSnapshots> long_wait_;
  std::map<int, Seconds> forgotten_at_;  // By pid, which a later process may be given.
  std::optional<Seconds> last_call_at_;
  Seconds deferred_at_ = 0;
  std::optional<Seconds> suspended_since_;
  std::optional<Seconds> interrupted_at_;
};

}  // namespace ddpdiag
