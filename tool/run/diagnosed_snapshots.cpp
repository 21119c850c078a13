#include "tool/run/diagnosed_snapshots.h"

#include <algorithm>

#include "analyzers/diagnose.h"
#include "tool/bundle/duplicates.h"

namespace ddpdiag {

DiagnosedSnapshots::DiagnosedSnapshots(Snapshot taken_here, PeerSnapshots others)
    : snapshots{std::move(others.snapshots)}, senders{std::move(others.senders)} {
  snapshots.insert(snapshots.begin(), std::move(taken_here));
  drop_duplicates(snapshots);
  diagnosis = diagnose(snapshots, [&](const RankProcess& rank) { return is_own(rank); });
}

DiagnosedSnapshots::DiagnosedSnapshots(const DiagnosedSnapshots& last,
                                       std::vector<Snapshot> ended_hangs)
    : snapshots{last.snapshots}, senders{last.senders} {
  std::ranges::move(ended_hangs, std::back_inserter(snapshots));
  diagnosis = diagnose(snapshots);
}

bool DiagnosedSnapshots::shows_hang() const { return diagnosis.job.hangs(); }

bool DiagnosedSnapshots::is_partial() const {
  // A rank of another instance is seen here, without its ring, if it holds the master's port.
  const auto is_recorded = [](const RankProcess& rank) {
    return rank.process->trace.source == TraceSource::shim;
  };
  const auto lacks_ranks = [&](const JobDiagnosis& job) {
    return job.ranks.empty() || job.lacks_members ||
           std::ranges::count_if(job.ranks, is_recorded) < job.world_size;
  };
  return lacks_ranks(diagnosis.job) || std::ranges::any_of(diagnosis.other_jobs, lacks_ranks);
}

std::vector<Recipient> DiagnosedSnapshots::peers_concerned() const {
  std::vector<std::vector<int>> pids(snapshots.size());
  for (const RankProcess& rank : diagnosis.job.ranks)
    pids[rank.snapshot - &own()].push_back(rank.process->pid);
  std::vector<Recipient> peers;
  for (std::size_t index = 0; index < senders.size(); ++index) {
    if (!pids[index + 1].empty()) peers.push_back({senders[index], std::move(pids[index + 1])});
  }
  return peers;
}

std::vector<int> DiagnosedSnapshots::own_pids() const {
  std::vector<int> pids;
  for (const RankProcess& rank : diagnosis.job.ranks) {
    if (is_own(rank)) pids.push_back(rank.process->pid);
  }
  return pids;
}

}  // namespace ddpdiag
