// Of the runs in one log, the one that tells how the work ended.
#pragma once

#include <span>

#include "tool/import/log/run.h"

namespace ddpdiag {

// That is the last one that shows anything, or the first failure among the stages that led to it.
// The others get a statement of the kind `aside`.
void set_other_runs_aside(std::span<LoggedRun* const> runs);

}  // namespace ddpdiag
