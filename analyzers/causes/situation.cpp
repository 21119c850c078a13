#include "analyzers/causes/causes.h"

namespace ddpdiag {

Situation::Situation(const Job& of, WaitGraph waits, Condition judged)
    : job{of},
      graph{std::move(waits)},
      condition{std::move(judged)},
      split{find_split(job, graph)},
      failures{own_failures(job, graph)} {
  if (split) {
    reading = read_split(*split);
    drift = find_drift(*split);
  }
  for (const Member& member : job.members) {
    if (member.is_gone() || member.is_imported()) continue;
    if (condition.standing.contains(member.rank) || graph.roots.contains(member.rank))
      laggards.push_back(&member);
  }
}

}  // namespace ddpdiag
