// One function for each cause, in a file of its name. Each returns a finding if the situation shows
// that cause. The order in which they are asked is in diagnose.cpp.
#pragma once

#include "analyzers/divergence/reading.h"
#include "analyzers/model/diagnosis.h"
#include "analyzers/progress/failures.h"
#include "analyzers/progress/verdict.h"

namespace ddpdiag {

// All that the analysis worked out about one job.
struct Situation {
  const Job& job;
  WaitGraph graph;
  Condition condition;
  std::optional<Split> split;
  Reading reading;                // Of the split.
  std::optional<Drift> drift;     // Before the split.
  std::vector<Failure> failures;  // The ranks that failed by themselves, the first one first.
  // The living ranks at the end of every wait; when nobody waits, those that stand still.
  std::vector<const Member*> laggards;

  Situation(const Job& of, WaitGraph waits, Condition judged);
  Situation(const Situation&) = delete;

  // Proven or likely: the ranks hold each other, whatever those outside do.
  [[nodiscard]] bool is_deadlocked() const { return graph.proof || condition.likely_deadlock; }
};

using Explanation = std::optional<Finding>;

Explanation fork_after_init(const Situation& situation);
Explanation stale_process(const Situation& situation);
Explanation rendezvous(const Situation& situation);
Explanation group_creation_mismatch(const Situation& situation);
// NCCL splits such groups off without an error, and the job can then end well.
Explanation group_with_other_members(const Situation& situation);

Explanation rank_exited_into_cleanup(const Situation& situation);
Explanation unused_parameters(const Situation& situation);
Explanation interleaved_models(const Situation& situation);
Explanation thread_race(const Situation& situation);
Explanation uneven_steps(const Situation& situation);
Explanation skipped_collective(const Situation& situation);
Explanation collective_mismatch(const Situation& situation);

Explanation device_error(const Situation& situation);
Explanation rank_killed(const Situation& situation);
Explanation rank_exited(const Situation& situation);
Explanation rank_stopped(const Situation& situation);
Explanation rank_blocked(const Situation& situation);
Explanation rank_busy(const Situation& situation);
Explanation rank_absent(const Situation& situation);
Explanation order_cycle(const Situation& situation);
Explanation transport_stall(const Situation& situation);

}  // namespace ddpdiag
