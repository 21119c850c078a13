// Something by which a hung job may yet free itself.
#pragma once

#include <optional>
#include <string>

#include "analyzers/model/trace.h"

namespace ddpdiag {

struct Recovery {
  std::string words;              // "rank 0 has set a timeout of 5 s".
  std::optional<Seconds> due_in;  // After this it has plainly not come. Nothing if it has no time.
  bool is_set_up = false;         // The program was seen to prepare it.
};

}  // namespace ddpdiag
