// Looks at running jobs again and again for a few seconds, as `attach`, `top` and `collect` do.
#pragma once

#include <optional>
#include <span>

#include "tool/collect/discovery/find_job.h"

namespace ddpdiag {

inline constexpr Seconds default_watch = 3;

class JobWatch {
 public:
  // Throws Error as find_jobs does.
  JobWatch(const JobQuery& query, Seconds duration, bool allow_idle = false,
           std::optional<SamplingRate> rate = {});

  // Waits for the next sampling moment. In the result, a job counts as stalled once it has been
  // idle for the whole duration.
  Snapshot look();
  // Adds native stacks. What we may not read is asked of the job's `run`, if it has one. An
  // urgent look does not wait for the next sampling moment.
  Snapshot look_closely(bool is_urgent = true);

  // A job that stopped during the watch is watched on, until it moves or has been idle for the
  // whole duration.
  [[nodiscard]] bool is_over() const;
  // The next look may be the last, and the job did not move at the latest.
  [[nodiscard]] bool may_end_in_stall() const;

 private:
  Snapshot take(bool native_stacks, bool is_urgent);
  void follow_children();

  Collector collector_;
  CollectRequest request_;
  Seconds duration_;  // No answer rests on a single look.
  Seconds stall_after_;
  bool allow_idle_;
  std::optional<Seconds> first_look_;
  Seconds end_due_ = 0;
  Seconds look_due_ = 0;
  Seconds close_look_due_ = 0;
  bool was_moving_ = false;
  bool is_decided_ = false;
  bool needs_native_stacks_ = true;
};

}  // namespace ddpdiag
