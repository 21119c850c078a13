#include "analyzers/blame/job_facts.h"

namespace ddpdiag {
namespace {

// In a job that moves, only calls that were paired with each other can be wrong.
bool is_mispairing(const Split& split) {
  return split.seq != 0 && split.odd().call != nullptr && split.usual().call != nullptr &&
         split.odd().member->has_history();
}

}  // namespace

Situation::Situation(const Job& of)
    : job{of},
      graph{build_wait_graph(job)},
      condition{condition_of(job, graph)},
      split{find_split(job, graph)} {
  if (split && !is_in_trouble() && !is_mispairing(*split)) split.reset();
  if (split) {
    reading = read_split(*split, graph);
    suspects = suspects_of(job, *split, reading);
  }
  if (!is_in_trouble()) return;
  failures = own_failures(job, graph);
  refused_models = find_refused_models(job);
  stuck_gpus = find_stuck_gpus(job);
  for (const Member& member : job.members) {
    if (member.is_gone() || member.is_imported()) continue;
    if (condition.standing.contains(member.rank) || graph.roots.contains(member.rank))
      laggards.push_back(&member);
  }
}

}  // namespace ddpdiag
