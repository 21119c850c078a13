#include "tool/collect/python/fill_threads.h"

#include <fmt/core.h>

#include <algorithm>

namespace ddpdiag {
namespace {

// 0 if it waits for no thread that can be told.
int joined_thread(const ThreadObjects& waiter, const std::vector<PythonThread>& threads,
                  const ThreadIds& ids) {
  if (waiter.joined_pthread == 0 && waiter.awaited_future == 0) return 0;
  for (const PythonThread& other : threads) {
    const Address future = other.objects.running_future;
    if (other.state.pthread == waiter.joined_pthread ||
        (future != 0 && future == waiter.awaited_future))
      return ids.tid_of(other.state.pthread, other.state.native_id);
  }
  return 0;
}

}  // namespace

PythonThreadStates fill_threads(Process& process, std::vector<PythonThread> threads,
                                const ThreadIds& ids) {
  PythonThreadStates states;
  process.python_stacks_read = true;
  for (PythonThread& found : threads) {
    const int tid = ids.tid_of(found.state.pthread, found.state.native_id);
    const auto thread = std::find_if(process.threads.begin(), process.threads.end(),
                                     [&](const Thread& known) { return known.tid == tid; });
    if (thread == process.threads.end()) continue;
    if (!found.stack) {
      process.gaps.push_back(fmt::format(
          "the Python stack of thread {} of process {} changed too fast, or was too deep, to read.",
          tid, process.pid));
      process.python_stacks_read &= tid != process.pid;
      continue;
    }
    thread->holds_gil |= found.state.holds_gil;
    // A thread has several states while it starts another, or runs a subinterpreter.
    if (!thread->python.empty()) continue;
    thread->python = std::move(*found.stack);
    thread->python_name = found.objects.name;
    thread->model_place = std::move(found.model_place);
    thread->joins = joined_thread(found.objects, threads, ids);
    if (found.exception) thread->exception = std::move(found.exception);
    states[tid] = found.state;
  }
  return states;
}

}  // namespace ddpdiag
