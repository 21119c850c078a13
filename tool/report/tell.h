// ddpdiag's own remarks, apart from the report. `run` shares stderr with its job: see announcer.h.
#pragma once

#include <unistd.h>

#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {

inline void tell(std::string_view message) {
  write_all(STDERR_FILENO, "ddpdiag: " + printable(message) + '\n');
}

}  // namespace ddpdiag
