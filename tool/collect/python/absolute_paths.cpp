#include "tool/collect/python/absolute_paths.h"

namespace ddpdiag {

void make_paths_absolute(Target& target, Stack& stack) {
  for (Frame& frame : stack.edit()) {
    std::string_view file = frame.file;
    if (file.empty() || file.starts_with('/') || file.starts_with('<')) continue;
    if (file.starts_with("./")) file.remove_prefix(2);
    if (auto path = target.absolute_path(file)) frame.file = std::move(*path);
  }
}

void make_paths_absolute(Target& target, Process& process) {
  for (Thread& thread : process.threads) {
    make_paths_absolute(target, thread.python);
    if (thread.exception) make_paths_absolute(target, thread.exception->raised_at);
  }
  for (Stack& site : process.trace.sites.edit()) make_paths_absolute(target, site);
}

}  // namespace ddpdiag
