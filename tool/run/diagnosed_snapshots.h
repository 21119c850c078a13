// One look at the command's jobs: snapshots with their diagnosis, which points into them.
#pragma once

#include "analyzers/model/diagnosis.h"
#include "tool/cluster/peers/exchange.h"

namespace ddpdiag {

struct DiagnosedSnapshots {
  // The job on top is one that has a rank here.
  explicit DiagnosedSnapshots(Snapshot taken_here, PeerSnapshots others = {});
  DiagnosedSnapshots(const DiagnosedSnapshots&) = delete;

  [[nodiscard]] const Snapshot& own() const { return snapshots.front(); }
  [[nodiscard]] bool is_own(const RankProcess& rank) const { return rank.snapshot == &own(); }
  [[nodiscard]] bool shows_hang() const;
  // Other instances of `run` may see more of its jobs.
  [[nodiscard]] bool is_partial() const;
  // The other instances that have a rank of the job on top.
  [[nodiscard]] std::vector<std::string> peers_concerned() const;

  std::vector<Snapshot> snapshots;
  std::vector<std::string> senders;  // Of the snapshots after our own.
  Diagnosis diagnosis;
};

}  // namespace ddpdiag
