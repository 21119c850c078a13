// The place where ranks parted ways, and the sides that they form there.
#pragma once

#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// Ranks that did the same thing. The pointers are those of the first of them.
struct RankClass {
  RankSet ranks;
  const Member* member = nullptr;
  const Group* group = nullptr;
  const GroupEndpoint* end = nullptr;  // Null if it left without ever making the group.
  const Call* call = nullptr;          // Null if it left the job instead.

  // Of the call. An autograd thread's missing frames are taken from the rank's live backward().
  [[nodiscard]] const Stack& site() const;
  // For a site that lacks its caller's frames: the last forward before it that made a call, or
  // null.
  [[nodiscard]] const Stack* forward_before() const;
  // The site, or if it lacks those, another place that the rank passed in the same step.
  [[nodiscard]] const Stack& surroundings() const;
  [[nodiscard]] const Trace& trace() const { return member->trace(); }
};

struct Divergence {
  std::vector<RankClass> sides;  // At least two, the largest first and an outlier last.
  std::uint64_t seq = 0;    // 0 when the sides are in different groups, or in a send and a receive.
  bool unfinished = false;  // Some side never got past it.
  // Ranks that neither side lists have shown that the last side left the common path.
  bool odd_is_outlier = false;

  [[nodiscard]] const RankClass& usual() const { return sides.front(); }
  [[nodiscard]] const RankClass& odd() const { return sides.back(); }
  [[nodiscard]] bool is_tie() const {
    return !odd_is_outlier && sides[0].ranks.size() == sides[1].ranks.size();
  }
  [[nodiscard]] const RankClass& other_than(const RankClass& side) const;
  // Calls of different sizes or kinds that returned all the same.
  [[nodiscard]] bool gave_wrong_data() const;
};

// The earliest mismatch of any group. Without one: ranks that left cleanly while others still
// called, or the sides of a cycle.
std::optional<Divergence> find_divergence(const Job& job, const WaitGraph& graph);

}  // namespace ddpdiag
