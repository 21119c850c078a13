// Who waits for whom, and whether any of it can still end.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/model/proof.h"

namespace ddpdiag {

// The first thing that holds a rank up. On a GPU that is its first unfinished call, which may be
// far behind its threads. For a rank that is gone, it is what it last waited for.
struct WaitEdge {
  const Member* member = nullptr;
  WaitKind kind = WaitKind::calls;
  const Group* group = nullptr;  // Null for a wait on the store.
  const GroupEndpoint* end = nullptr;
  const Call* call = nullptr;
  const Blocked* blocked = nullptr;  // The thread that is held, if one was seen.
  RankSet awaited;                   // Who has yet to get there. Empty when everybody has.
  bool mismatch = false;             // Another rank made a different call there.

  [[nodiscard]] const Stack& site() const;
};

struct WaitGraph {
  std::vector<WaitEdge> edges;  // In order of rank.
  RankSet waiting;
  RankSet roots;               // Awaited, and waiting for nobody. They may be gone, or unseen.
  RankSet cycle;               // Ranks that wait for each other, and for nobody else.
  std::optional<Proof> proof;  // That some rank's program can never go on.
  RankSet part;                // The ranks that it was cut down to. Empty for the whole job.

  [[nodiscard]] bool holds(Rank rank) const { return part.empty() || part.contains(rank); }
  // The rank's first edge, or null.
  [[nodiscard]] const WaitEdge* edge_of(Rank rank) const;
};

WaitGraph build_wait_graph(const Job& job);

// The waits of `part`, which all lead to the ranks of `end`.
WaitGraph cut_down(const Job& job, const WaitGraph& graph, const RankSet& part, const RankSet& end);

}  // namespace ddpdiag
