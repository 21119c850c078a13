// What the sides of a split did before it, by call site. The counts outlive the ring.
#pragma once

#include "analyzers/evidence/divergence.h"

namespace ddpdiag {

// How often `side` had made the call that `like` is making, before the split.
std::uint64_t earlier_calls(const RankClass& side, const RankClass& like);

// The side's call has so far come every few training steps, and comes on time again.
bool is_on_schedule(const RankClass& side);

// One side made calls that the other did not, and has been behind since. Its calls paired with
// other ones that happened to have the same arguments.
struct Drift {
  const RankClass* side = nullptr;
  const Stack* site = nullptr;  // Of the extra calls.
  OpKind kind = OpKind::unknown;
  std::uint64_t extra = 0;
  std::uint64_t first_seq = 0;  // 0 when the other side uses that site too.
};

std::optional<Drift> find_drift(const Divergence& divergence);

}  // namespace ddpdiag
