#include "analyzers/libraries/launchers.h"

#include <algorithm>

#include "analyzers/libraries/call_site.h"

namespace ddpdiag {
namespace {

// Either part may be missing. A name is listed only if all that runs below it is one job.
struct Launcher {
  std::string_view name;
  std::string_view file;  // Of a frame that it waits in.
  std::string_view function;
};

constexpr Launcher known_launchers[] = {
    {"torchrun", "/torch/distributed/launcher/"},
    {"torch.distributed.run"},
    {"torch.distributed.launch"},
    {"", "/torch/multiprocessing/spawn.py", "join"},
    {"", "/accelerate/commands/"},
    {"deepspeed.launcher.launch", "/deepspeed/launcher/"},
    {"mpirun"},
    {"mpiexec"},
    {"orterun"},
    {"orted"},
    {"prterun"},
    {"hydra_pmi_proxy"},
};

}  // namespace

bool is_launcher_name(std::string_view name) {
  return !name.empty() && std::ranges::count(known_launchers, name, &Launcher::name) > 0;
}

bool is_launching(const Stack& stack) {
  return std::ranges::any_of(known_launchers, [&](const Launcher& one) {
    return !one.file.empty() && find_frame(stack, one.file, one.function) != nullptr;
  });
}

}  // namespace ddpdiag
