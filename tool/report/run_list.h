// The report on many runs: what recurs, and a line for each run.
#pragma once

#include <span>
#include <string>

#include "tool/report/past_run.h"

namespace ddpdiag {

std::string run_list_text(std::span<const PastRun> runs);

// The report of one of them, with `runs` and `recurring` added.
std::string run_list_json(std::span<const PastRun> runs, const Report& leading);

}  // namespace ddpdiag
