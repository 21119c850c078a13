// `ddpdiag report` over the folders, bundles and JSON reports of several runs.
#pragma once

#include <optional>

#include "tool/commands/report.h"

namespace ddpdiag {

// Prints the list and returns the exit status. Does nothing if the paths hold one run at most, as
// the folders of one job's hosts do, or if the options ask for what only one report has.
std::optional<int> list_runs(const ReportOptions& options);

}  // namespace ddpdiag
