#include "tool/collect/history.h"

#include <algorithm>

namespace ddpdiag {

void OomCounters::advance() {
  for (auto& [cgroups, count] : counts_) {
    count = {count.now, std::max(count.now, oom_kill_count(cgroups).value_or(0))};
  }
}

const OomCounters::Counts& OomCounters::counts(const Cgroups& cgroups) {
  const auto [entry, added] = counts_.try_emplace(cgroups);
  if (added) entry->second.before = entry->second.now = oom_kill_count(cgroups).value_or(0);
  return entry->second;
}

}  // namespace ddpdiag
