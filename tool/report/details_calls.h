// The calls of `--rank`, as lines of text under their heading. Nothing in them is escaped.
#pragma once

#include "tool/report/details_text.h"

namespace ddpdiag {

std::vector<std::string> call_lines(const RankDetail& rank);

// Of two ranks, side by side.
std::vector<std::string> compared_call_lines(const Details& details, std::size_t width);

}  // namespace ddpdiag
