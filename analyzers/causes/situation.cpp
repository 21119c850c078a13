#include "analyzers/causes/causes.h"

namespace ddpdiag {

Situation::Situation(const Job& of, WaitGraph waits, bool all_idle)
    : job{of},
      graph{std::move(waits)},
      split{find_split(job, graph)},
      failures{own_failures(job, graph)} {
  if (split) {
    reading = read_split(*split);
    drift = find_drift(*split);
  }
  for (const Member& member : job.members) {
    if (member.is_gone() || member.is_imported()) continue;
    if (all_idle || graph.roots.contains(member.rank)) laggards.push_back(&member);
  }
}

}  // namespace ddpdiag
