// Readings of this host's GPUs, from a child that may never answer: see nvml_client.h.
#pragma once

#include <vector>

#include "analyzers/model/machine.h"

namespace ddpdiag {

struct NvmlAnswers;

class GpuMonitor {
 public:
  // Starts the child. For the main thread.
  GpuMonitor();
  GpuMonitor(const GpuMonitor&) = delete;
  // Asks the child to end, and leaves it behind if that takes more than a moment.
  ~GpuMonitor();

  // Has each GPU sampled anew, and waits for that: at most 1.7 s in any 10 s.
  void refresh();

  // None without a driver. `job_start` is when the job's first process began.
  [[nodiscard]] std::vector<Reading> readings(Seconds job_start) const;

 private:
  [[nodiscard]] bool is_child_running() const;

  NvmlAnswers* answers_ = nullptr;
  int pid_ = 0;
  Seconds patience_ = 0;
  Seconds patience_given_at_ = 0;
};

}  // namespace ddpdiag
