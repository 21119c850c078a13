// Edits in which no call is missing: the sides made other calls, or the same in another order.
#pragma once

#include "analyzers/edit/account.h"

namespace ddpdiag {

// A site that was cut short shows no thread.
bool are_in_other_threads(const RankClass& one, const RankClass& other);

// Nothing unless they are one call of the program, which the sides made in different ways.
std::optional<Change> change_between(const Move& one, const Move& other);

// Nothing if the two calls need not wait for each other, and neither is known to be amiss.
std::optional<Account> read_change(Change change, const Move& one, const Move& other);

// Each went on to the other's call, which it was not on its way to in any case.
bool are_swapped(const Move& one, const Move& other);

// For two calls that were swapped, or of which one stands in the other's place.
std::optional<Account> read_other_call(const Move& one, const Move& other);

}  // namespace ddpdiag
