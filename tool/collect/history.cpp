#include "tool/collect/history.h"

namespace ddpdiag {

Seconds StackClock::unchanged_for(const std::vector<Thread>& threads, Seconds now) {
  std::vector<Stack> stacks;
  for (const Thread& thread : threads) {
    if (!thread.python.empty()) stacks.push_back(thread.python);
  }
  if (!since_ || stacks != stacks_) {
    stacks_ = std::move(stacks);
    since_ = now;
  }
  return now - *since_;
}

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
