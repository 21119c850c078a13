#include "analyzers/edit/account.h"

namespace ddpdiag {

Account account_of(EditKind kind, const Move& maker, const Move& lacker) {
  return {{.kind = kind,
           .maker = maker.side,
           .lacker = lacker.side,
           .site = maker.side.site(),
           .operation = maker.side.call != nullptr ? maker.side.call->op.kind : OpKind::unknown,
           .last_common = lacker.previous_site(),
           .is_direct = maker.previous() == lacker.previous(),
           .earlier = lacker.earlier(maker)},
          maker,
          lacker};
}

const Member* breaker_of(const Move& one, const Move& other) {
  const auto moves = [](const Move& move) {
    return move.routine->count_moves(move.previous(), move.place(), move.at);
  };
  const auto breaks = [&](const Move& move, const Move& kept) {
    return moves(move) == 0 && moves(kept) > 1 &&
           move.routine->count(move.previous(), move.at) > 2 &&
           moves(kept) + 1 == kept.routine->count(kept.previous(), kept.at);
  };
  if (breaks(one, other)) return one.side.member;
  return breaks(other, one) ? other.side.member : nullptr;
}

}  // namespace ddpdiag
