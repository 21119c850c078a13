// All that the analysis worked out about one job, before any cause is asked. It holds no sentence.
#pragma once

#include "analyzers/edit/divergence.h"
#include "analyzers/edit/edit.h"
#include "analyzers/evidence/refused_models.h"
#include "analyzers/evidence/stuck_gpus.h"
#include "analyzers/evidence/stuck_links.h"
#include "analyzers/progress/failures.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {

struct JobFacts {
  const Job& job;
  WaitGraph graph;
  Condition condition;
  std::optional<Divergence> divergence;
  Edit edit;                      // Of the divergence, if there is one.
  std::vector<Failure> failures;  // The ranks that failed by themselves, the first one first.
  // The living ranks at the end of every wait; when nobody waits, those that stand still.
  std::vector<const Member*> awaited_ranks;
  std::optional<RefusedModels> refused_models;
  std::vector<StuckGpu> stuck_gpus;
  NetworkState network;

  // Of the whole job, or of the part that the graph was cut down to.
  JobFacts(const Job& of, WaitGraph waits);
  JobFacts(const JobFacts&) = delete;

  [[nodiscard]] bool is_in_trouble() const {
    return condition.verdict != Verdict::healthy && condition.verdict != Verdict::unknown;
  }
  // Proven or likely: the ranks hold each other, whatever those outside do.
  [[nodiscard]] bool is_deadlocked() const { return graph.proof || condition.likely_deadlock; }
};

}  // namespace ddpdiag
