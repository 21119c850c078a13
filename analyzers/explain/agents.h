// Why torchrun's nodes do not meet, when their ranks have no numbers yet.
#pragma once

#include "analyzers/causes/causes.h"

namespace ddpdiag {

// It names hosts and accuses no rank. Nothing unless the job is such agents.
Explanation agents_apart(const Job& job);

}  // namespace ddpdiag
