#include "analyzers/causes/causes.h"
#include "analyzers/progress/activity.h"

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
  if (laggards.size() < 2) return;
  std::vector<Rank> running;
  for (const Member* member : laggards) {
    if (!member->is_stopped() && !has_left(*member)) running.push_back(member->rank);
  }
  const std::size_t count = running.size();
  ahead = ranks_ahead(job, RankSet{std::move(running)});
  if (ahead.size() == count) ahead = {};
  std::erase_if(laggards, [&](const Member* member) { return ahead.contains(member->rank); });
}

}  // namespace ddpdiag
