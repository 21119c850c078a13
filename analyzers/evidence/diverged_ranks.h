// A fault in a job with many groups leaves its ranks waiting at many places, most of them only
// because they are behind. A rank that is merely behind has made no call more often than one ahead
// of it. So two ranks have parted if each has made some call more often than the other.
#pragma once

#include "analyzers/evidence/divergence.h"

namespace ddpdiag {

// `ranks` holds one side for each rank of a cycle. If only one set of like ranks has parted from
// the rest, returns the split between it and a rank that waits for it.
std::optional<Divergence> split_at_outlier(const std::vector<RankClass>& ranks,
                                           const WaitGraph& graph);

}  // namespace ddpdiag
