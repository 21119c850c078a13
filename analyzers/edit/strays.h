// Which side of a divergence left the common path.
#pragma once

#include "analyzers/edit/account.h"

namespace ddpdiag {

// Every program comes to new lines, and every loop ends, so a new step alone accuses nobody. The
// first of these that tells the sides apart decides: what other groups did at the same point, a
// routine that one side broke, the sides' sizes, the call that was due, and the kind of edit.
Strays find_strays(const Job& job, Routines& routines, const Divergence& divergence,
                   const Account& account);

}  // namespace ddpdiag
