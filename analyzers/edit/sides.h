// Calls that do not meet, and the sides that the ranks form there.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/libraries/call_site.h"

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
  [[nodiscard]] Phase phase() const;
  [[nodiscard]] bool is_in_transfer() const {
    return call != nullptr && is_transfer(call->op.kind);
  }
  // Its call cannot finish without that rank.
  [[nodiscard]] bool edges(const RankClass& other) const;
};

struct Divergence {
  std::vector<RankClass> sides;  // At least two, the largest first.
  std::uint64_t seq = 0;    // 0 when the sides are in different groups, or one is in a transfer.
  bool unfinished = false;  // Some side never got past it.
  bool are_paired = false;  // The sides' calls were paired with each other, and disagree.

  [[nodiscard]] const RankClass& usual() const { return sides.front(); }
  [[nodiscard]] const RankClass& odd() const { return sides.back(); }
  // The side that the rank is on.
  [[nodiscard]] const RankClass& side_of(const RankClass& one) const;
  [[nodiscard]] const RankClass& other_than(const RankClass& side) const;
  // Calls of different sizes or kinds that returned all the same.
  [[nodiscard]] bool gave_wrong_data() const;
};

// Each host collected only the lines that its own ranks point at.
Sources sources_of(const RankClass& one, const RankClass& other);

}  // namespace ddpdiag
