// What a finding says of the line at which the ranks parted.
#pragma once

#include "analyzers/evidence/fork.h"

namespace ddpdiag {

// Sets the finding's fork and values, or names the few candidates in its evidence. Their lines go
// first in `locations`, so call it once the others are there.
void add_fork(Finding& finding, const Parting& parting);

// Nothing unless the fork is certain.
std::optional<std::string> fix_at_fork(const Parting& parting);

}  // namespace ddpdiag
