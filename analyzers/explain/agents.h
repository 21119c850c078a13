// Why torchrun's nodes do not meet, when their ranks have no numbers yet.
#pragma once

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// It names hosts and accuses no rank. Nothing unless the job is such agents.
std::optional<Finding> agents_apart(const Job& job);

}  // namespace ddpdiag
