// An edit while it is being read.
#pragma once

#include "analyzers/edit/departure.h"
#include "analyzers/edit/edit.h"

namespace ddpdiag {

// An edit, with the moments at which its sides parted.
struct Account {
  Edit edit;
  Move maker;
  Move lacker;
  // The side that did what the routine rules out, if the other kept to it.
  const Member* breaker = nullptr;
  bool has_moves = true;  // Otherwise only counts show the edit, and the moves are much later.
};

Account account_of(EditKind kind, const Move& maker, const Move& lacker);

// The side that does as it never has, if the other does as it has every time. Else null.
const Member* breaker_of(const Move& one, const Move& other);

}  // namespace ddpdiag
