#include "tool/doctor/python_probe.h"

#include <fmt/core.h>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/subprocess.h"

namespace ddpdiag {
namespace {

constexpr Seconds patience = 300;  // A first import from a network file system is slow.

constexpr const char* script = R"(
import os, sys
del sys.path[0]
print("\nddpdiag-python", sys.implementation.name, *sys.version_info[:2], flush=True)
try:
    import torch, torch.distributed
except Exception as error:
    print("\nddpdiag-error", error)
else:
    print("\nddpdiag-torch", torch.__version__)
    for path in {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}:
        if path.rpartition("/")[2].startswith(("libtorch", "libc10", "libnccl", "libcudart")):
            print("ddpdiag-library", path)
sys.stdout.flush()
os._exit(0)  # PyTorch's clean-up would be a fifth of the time.
)";

}  // namespace

PythonFacts probe_python(const std::string& python) {
  const Outcome outcome = run_and_wait({python, "-c", script}, patience);
  const std::string& output = outcome.output;
  if (output.empty() && outcome.errors.starts_with("cannot run")) throw Error{outcome.errors};
  const auto version = tokens(value_after(output, "ddpdiag-python"));
  if (version.size() != 3) throw Error{fmt::format("{} does not answer as a Python 3.", python)};
  PythonFacts facts{.implementation = std::string{version[0]},
                    .major = leading_number(version[1]),
                    .minor = leading_number(version[2]),
                    .torch_version = std::string{value_after(output, "ddpdiag-torch")},
                    .torch_error = std::string{value_after(output, "ddpdiag-error")}};
  if (facts.torch_version.empty() && facts.torch_error.empty()) {
    facts.torch_error = "the import crashed, or did not end";
  }
  for (const std::string_view line : tokens(output, "\n")) {
    const std::string_view path = value_after(line, "ddpdiag-library");
    if (!path.empty()) facts.libraries.emplace_back(path);
  }
  return facts;
}

}  // namespace ddpdiag
