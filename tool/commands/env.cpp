#include "tool/commands/env.h"

#include <fmt/core.h>

#include "tool/commands/exit_status.h"
#include "tool/report/escape.h"
#include "tool/run/ring_folder.h"
#include "tool/run/shim_path.h"

namespace ddpdiag {

int env_command() {
  RingFolder rings;
  for (const auto& [name, value] : recording_variables(rings.path())) {
    print_result(fmt::format("export {}={}\n", name, shell_word(value)));
  }
  rings.abandon();
  return exit_healthy;
}

}  // namespace ddpdiag
