#include "analyzers/libraries/cpython.h"

#include <algorithm>

#include "analyzers/libraries/library_code.h"

namespace ddpdiag {

std::optional<int> program_signal(const Process& process) {
  // Python's SIGINT, the crashes that faulthandler and PyTorch report, and glibc's own two.
  constexpr int usual[] = {2, 4, 6, 7, 8, 11, 32, 33};
  const auto found = std::ranges::find_if(
      process.handled_signals, [&](int signal) { return std::ranges::count(usual, signal) == 0; });
  return found == process.handled_signals.end() ? std::nullopt : std::optional{*found};
}

std::optional<int> timer_signal(const Process& process) {
  constexpr int alarm_signal = 14;
  const bool is_handled = std::ranges::count(process.handled_signals, alarm_signal) > 0;
  return is_handled || process.hides_handlers ? std::optional{alarm_signal} : std::nullopt;
}

bool awaits_request(const Thread& thread) {
  constexpr std::string_view paths[] = {"/selectors.py", "/queue.py", "/multiprocessing/queues.py",
                                        "/multiprocessing/connection.py", "/zmq/"};
  const Stack innermost = below_users_line(thread.python);
  const auto& call = thread.system_call;
  return (call && (call->resource == Resource::socket || call->target == "stdin")) ||
         std::ranges::any_of(paths, [&](auto path) { return find_frame(innermost, path); });
}

bool is_at_debugger(const Thread& thread) {
  return find_frame(thread.python, "/bdb.py") != nullptr;
}

}  // namespace ddpdiag
