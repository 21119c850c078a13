// Bounds the rings of finished processes, which would otherwise fill the job's /dev/shm.
//
// They go by whole jobs, since half of one would read as a job with ranks missing. The oldest that
// ended well go first. Never touched: a job with a living rank, the latest job, and the first and
// the last that went wrong.
#pragma once

#include <span>

#include "analyzers/model/diagnosis.h"
#include "tool/run/ring_progress.h"

namespace ddpdiag {

class RingBudget {
 public:
  [[nodiscard]] bool is_exceeded(std::span<const FinishedRing> rings) const;

  // The inodes of the rings to remove. `diagnosis` is of a snapshot taken after they had finished.
  std::vector<std::uint64_t> choose(std::span<const FinishedRing> rings,
                                    const Diagnosis& diagnosis);

  // A sentence for the report. Empty if no job was dropped.
  [[nodiscard]] std::string note() const;

 private:
  std::uint64_t kept_ = 0;  // What the last choice had to leave.
  std::size_t dropped_jobs_ = 0;
  std::size_t dropped_faults_ = 0;
};

}  // namespace ddpdiag
