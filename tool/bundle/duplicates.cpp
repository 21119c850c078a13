#include "tool/bundle/duplicates.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "analyzers/job/job.h"

namespace ddpdiag {
namespace {

// A ring and /proc round the start of a process differently.
bool are_one(const Process& one, const Process& other) {
  return one.pid > 0 && one.pid == other.pid && one.started_at > 0 &&
         std::abs(one.started_at - other.started_at) < 0.1;
}

// Containers that share a host name, such as hostNetwork pods, start alike and count pids alike.
bool are_of_other_containers(const Snapshot& one, const Snapshot& other) {
  return std::ranges::any_of(one.processes, [&](const Process& process) {
    return std::ranges::any_of(other.processes, [&](const Process& twin) {
      if (!are_one(process, twin) || process.trace.source != twin.trace.source) return false;
      const std::string rank = variable_of(process, "RANK");
      const std::string twins_rank = variable_of(twin, "RANK");
      return !rank.empty() && !twins_rank.empty() && rank != twins_rank;
    });
  });
}

void drop_copies(Snapshot& from, const Snapshot& kept, bool only_for_rings) {
  std::erase_if(from.processes, [&](const Process& process) {
    return std::ranges::any_of(kept.processes, [&](const Process& other) {
      const bool is_better =
          other.trace.source == TraceSource::shim && process.trace.source != TraceSource::shim;
      return are_one(process, other) && (is_better || !only_for_rings);
    });
  });
}

}  // namespace

void drop_duplicates(std::span<Snapshot> snapshots) {
  constexpr std::size_t max_per_host = 1024;
  std::unordered_map<std::string_view, std::vector<Snapshot*>> by_host;
  for (Snapshot& snapshot : snapshots) {
    std::vector<Snapshot*>& earlier_ones = by_host[snapshot.host];
    for (Snapshot* earlier : earlier_ones) {
      if (earlier->ended_hang != snapshot.ended_hang || are_of_other_containers(*earlier, snapshot))
        continue;
      drop_copies(*earlier, snapshot, true);
      drop_copies(snapshot, *earlier, false);
    }
    if (earlier_ones.size() < max_per_host) earlier_ones.push_back(&snapshot);
  }
}

}  // namespace ddpdiag
