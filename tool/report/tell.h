// ddpdiag's own remarks, apart from the report. `run` shares stderr with its job: see announcer.h.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "analyzers/model/words.h"
#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {

inline void tell(std::string_view message) {
  write_all(STDERR_FILENO, "ddpdiag: " + printable(message) + '\n');
}

// The first ten, unless `all` are wanted.
inline void tell_problems(const std::vector<std::string>& problems, bool all) {
  constexpr std::size_t most = 10;
  const std::size_t shown = all ? problems.size() : std::min(problems.size(), most);
  for (std::size_t i = 0; i < shown; ++i) tell(problems[i] + ".");
  if (shown < problems.size())
    tell("--verbose names " + counted(problems.size() - shown, "more file") + " like this.");
}

}  // namespace ddpdiag
