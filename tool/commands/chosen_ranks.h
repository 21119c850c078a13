// `--rank`, which `attach` and `report` share.
#pragma once

#include <string>
#include <string_view>

#include "tool/report/report.h"

namespace ddpdiag {

// "3", or "0,4-7". Throws Error.
RankSet parse_rank_list(std::string_view list);

// The report for stdout, with the details of `ranks`. Throws Error for a rank beyond the job's
// size.
std::string render_with_ranks(const std::string& format, Report report, const RankSet& ranks,
                              bool verbose);

}  // namespace ddpdiag
