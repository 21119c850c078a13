// One look at the command's jobs: snapshots with their diagnosis, which points into them.
#pragma once

#include "analyzers/model/diagnosis.h"
#include "tool/cluster/peers/exchange.h"

namespace ddpdiag {

struct DiagnosedSnapshots {
  // The job on top is one that has a rank here.
  explicit DiagnosedSnapshots(Snapshot taken_here, PeerSnapshots others = {});
  // For the final report, in which the job on top is the last that went wrong.
  DiagnosedSnapshots(const DiagnosedSnapshots& last, std::vector<Snapshot> ended_hangs);
  DiagnosedSnapshots(const DiagnosedSnapshots&) = delete;

  [[nodiscard]] const Snapshot& own() const { return snapshots.front(); }
  [[nodiscard]] bool is_own(const RankProcess& rank) const { return rank.snapshot == &own(); }
  [[nodiscard]] bool shows_hang() const;
  // Other instances of `run` may see more of its jobs.
  [[nodiscard]] bool is_partial() const;
  // The other instances that have a rank of the job on top.
  [[nodiscard]] std::vector<Recipient> peers_concerned() const;
  [[nodiscard]] std::vector<int> own_pids() const;  // Of that job's ranks.

  std::vector<Snapshot> snapshots;
  std::vector<std::string> senders;  // Of the snapshots after our own.
  Diagnosis diagnosis;
};

}  // namespace ddpdiag
