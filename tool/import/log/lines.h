// Cleans a saved log into lines. Timestamps and labels come in too many forms to strip, so readers
// search each line for their markers and treat whatever precedes one as its prefix.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/rank_set.h"

namespace ddpdiag {

struct LogLine {
  std::optional<Rank> rank;  // From PyTorch's own label, "[rank3]:".
  std::string_view prefix;   // What precedes that label.
  std::string_view text;     // What follows it, or else the whole line.
};

// Removes colour codes and NULs. A carriage return ends a line, as does the start of another rank's
// label, since ranks write over each other and over progress bars.
void for_each_line(std::string_view log, const std::function<void(const LogLine&)>& visit);

// A prefix without its clock times: equal for the lines of one writer, where writers are labelled.
std::string writer_of(std::string_view prefix);

// The text as UTF-8, if it is UTF-16, as PowerShell's `>` saves it.
std::optional<std::string> from_utf16(std::string_view bytes);

}  // namespace ddpdiag
