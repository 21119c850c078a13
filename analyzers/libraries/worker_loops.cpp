#include "analyzers/libraries/worker_loops.h"

#include <algorithm>

#include "analyzers/libraries/library_code.h"

namespace ddpdiag {

WorkerLoop worker_loop_of(const Thread& thread) {
  if (thread.python.empty()) return WorkerLoop::none;
  const Frame& innermost = thread.python.front();
  if (innermost.function == "main_loop" && innermost.file.ends_with("/ray/_private/worker.py"))
    return WorkerLoop::ray;
  if (const auto operation = zmq_operation(thread))
    return operation == "send" ? WorkerLoop::none : WorkerLoop::zmq;
  const Stack called = below_users_line(thread.python);
  if (is_at(called, LibraryCode::loader)) return WorkerLoop::none;
  const auto reads_pipe = [&](std::string_view function) {
    return find_frame(called, "/multiprocessing/connection.py", function) != nullptr;
  };
  const bool receives = find_frame(called, "/multiprocessing/queues.py", "get") != nullptr ||
                        reads_pipe("recv") || reads_pipe("recv_bytes") || reads_pipe("poll");
  return receives ? WorkerLoop::multiprocessing : WorkerLoop::none;
}

bool is_rays_own(const Process& process) {
  if (process.threads.empty() || process.threads.front().python.empty()) return true;
  return process.threads.front().python.back().file.find("-packages/ray/") != std::string::npos;
}

bool may_be_dismissed_by_ray(const Process& process) {
  const bool is_actor = std::ranges::any_of(process.command, [](const std::string& word) {
    return word.starts_with("ray::") || word.ends_with("/ray/_private/workers/default_worker.py");
  });
  return is_actor && process.ending && (process.ending->exit_code == 1 || process.sent_signal);
}

}  // namespace ddpdiag
