// What `--rank` adds to a report, and what `top` shows of an opened rank.
#pragma once

#include <string>
#include <vector>

#include "analyzers/detail/details.h"
#include "tool/report/report.h"

namespace ddpdiag {

struct DetailsLayout {
  std::size_t width = 120;  // Two ranks' calls take two lines each if they would be wider.
  bool verbose = false;     // Every frame, thread, worker and value.
};

// Nothing in them is escaped.
std::vector<std::string> details_lines(const Details& details, DetailsLayout layout = {});

// For a terminal. Empty if no rank was asked for.
std::string details_text(const Report& report, bool verbose);

}  // namespace ddpdiag
