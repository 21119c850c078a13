#include "tool/doctor/python_probe.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr int patience_ms = 300'000;  // A first import from a network file system is slow.
constexpr std::size_t max_output_bytes = 1 << 20;

constexpr const char* script = R"(
import sys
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
)";

int start(const std::string& python, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  const std::array<const char*, 4> words{python.c_str(), "-c", script, nullptr};
  int pid = 0;
  const int error = posix_spawnp(&pid, words[0], &actions, nullptr,
                                 const_cast<char* const*>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) throw errno_error(fmt::format("cannot run {}", python));
  return pid;
}

std::string output_of(const std::string& python) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw errno_error("cannot make a pipe");
  const Descriptor reading{ends[0]};
  const int pid = start(python, Descriptor{ends[1]}.get());
  std::string output;
  std::array<char, 4096> chunk;
  pollfd readable{reading.get(), POLLIN};
  while (output.size() < max_output_bytes && poll(&readable, 1, patience_ms) > 0) {
    const ssize_t got = read(reading.get(), chunk.data(), chunk.size());
    if (got <= 0) break;
    output.append(chunk.data(), got);
  }
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  return output;
}

}  // namespace

PythonFacts probe_python(const std::string& python) {
  const std::string output = output_of(python);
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
