// Whether a job is moving, stalled, deadlocked or over, before any cause is named.
#pragma once

#include "analyzers/model/diagnosis.h"
#include "analyzers/model/recovery.h"
#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// A snapshot is not taken at one moment, so a proof counts only once its waits are this old. Where
// only stacks show a wait, its age is unknown and the rank's idle time stands in for it.
inline constexpr Seconds proof_after = 0.25;
inline constexpr Seconds inferred_proof_after = 1.5;
// A cycle that is not proven is told after this, whatever the stall limit.
inline constexpr Seconds likely_deadlock_after = 6;

struct Condition {
  Verdict verdict = Verdict::unknown;
  std::optional<Seconds> idle;
  bool likely_deadlock = false;
  // Stalled although no rank waits for another: those to explain, and those that wait at one place.
  RankSet standing;
  RankSet idle_workers;
  bool may_be_idle = false;  // It may be a server that has no request.
  std::vector<Recovery> recoveries;
};

Condition condition_of(const Job& job, const WaitGraph& graph);

}  // namespace ddpdiag
