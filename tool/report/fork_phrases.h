// The fork and its values, as the formats show them. Nothing here is escaped.
#pragma once

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// "They parted at train.py:39". The finding must have a fork.
std::string parted_at(const Finding& finding);

// "frame = 3, len(boxes) = 0". A variable that the row's ranks do not all share is
// "n = 1 (rank 0) or 2 (ranks 1-2)".
std::string values_beside(const Finding& finding, const Row& row);

}  // namespace ddpdiag
