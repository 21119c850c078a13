#include "tool/collect/python/absolute_paths.h"

#include <fmt/core.h>
#include <unistd.h>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {

void make_paths_absolute(int pid, Stack& stack) {
  for (Frame& frame : stack.edit()) {
    std::string_view file = frame.file;
    if (file.empty() || file.starts_with('/') || file.starts_with('<')) continue;
    if (file.starts_with("./")) file.remove_prefix(2);
    const std::string directory = link_target(proc_path(pid, "cwd"));
    const std::string path = fmt::format("{}/{}", directory == "/" ? "" : directory, file);
    if (access((proc_path(pid, "root") + path).c_str(), F_OK) == 0) frame.file = path;
  }
}

void make_paths_absolute(Process& process) {
  for (Thread& thread : process.threads) {
    make_paths_absolute(process.pid, thread.python);
    if (thread.exception) make_paths_absolute(process.pid, thread.exception->raised_at);
  }
  for (Stack& site : process.trace.sites.edit()) make_paths_absolute(process.pid, site);
}

}  // namespace ddpdiag
