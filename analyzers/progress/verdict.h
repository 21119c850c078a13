// Whether a job is moving, stalled, deadlocked or over, before any cause is named.
#pragma once

#include "analyzers/model/diagnosis.h"
#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

struct Condition {
  Verdict verdict = Verdict::unknown;
  std::optional<Seconds> idle;
  bool all_idle = false;  // It is stalled although no rank waits for another.
};

Condition condition_of(const Job& job, const WaitGraph& graph);

}  // namespace ddpdiag
