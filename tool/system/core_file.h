// A core file that is open, and can be read at any offset.
#pragma once

#include <optional>
#include <string>

#include "analyzers/model/trace.h"
#include "tool/system/file.h"

namespace ddpdiag {

struct CoreFile {
  std::string name;
  Descriptor file;
  std::optional<Seconds> written_at;  // Unix time. Unknown for a pipe or an archive's member.
  bool is_cut_short = false;          // Its compression ended early.
};

}  // namespace ddpdiag
