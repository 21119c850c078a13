#include "analyzers/progress/thread_states.h"

#include <algorithm>

#include "analyzers/libraries/cpython.h"
#include "analyzers/libraries/pytorch.h"
#include "analyzers/libraries/service_threads.h"

namespace ddpdiag {
namespace {

// A thread in backward() waits for all of autograd's. Any that is blocked holds it.
int joined_by(const Member& member, const Thread& thread) {
  if (!waits_for_own_process(thread)) return 0;
  if (!is_in_backward(thread)) return thread.joins;
  const auto found = std::ranges::find_if(member.blocked, [](const Blocked& blocked) {
    return blocked.doubt == Doubt::none && is_autograd(*blocked.thread);
  });
  return found == member.blocked.end() ? 0 : found->thread->tid;
}

ThreadStatus status_of(const Member& member, const Thread& thread) {
  ThreadStatus status{&thread};
  const auto blocked = std::ranges::find(member.blocked, &thread, &Blocked::thread);
  if (blocked != member.blocked.end()) status.blocked = &*blocked;
  const bool is_main = thread.tid == member.process->pid;
  if (status.blocked != nullptr && status.blocked->doubt == Doubt::none) {
    if (is_main) status.signal = timer_signal(*member.process);
    status.state = ThreadState::in_call;
  } else if (status.joins = joined_by(member, thread); status.joins != 0) {
    // Python runs a handler when its main thread waits on a lock, but not inside PyTorch.
    if (is_main)
      status.signal = (is_in_backward(thread) ? timer_signal : program_signal)(*member.process);
    status.state = ThreadState::joining;
  } else if (!is_main && service_of(thread, *member.process)) {
    status.state = ThreadState::service;
  }
  if (status.signal) status.state = ThreadState::free;
  return status;
}

// A service thread can end, and so can one that was not seen. Whoever joins it is then free.
void free_joiners_of_services(std::vector<ThreadStatus>& threads) {
  for (ThreadStatus& status : threads) {
    if (status.state != ThreadState::joining) continue;
    const auto joined = std::ranges::find(threads, status.joins,
                                          [](const ThreadStatus& one) { return one.thread->tid; });
    if (joined == threads.end() || joined->state == ThreadState::service)
      status.state = ThreadState::free;
  }
}

}  // namespace

std::vector<ThreadStatus> thread_states(const Member& member) {
  std::vector<ThreadStatus> threads;
  threads.reserve(member.process->threads.size());
  for (const Thread& thread : member.process->threads) threads.push_back(status_of(member, thread));
  free_joiners_of_services(threads);
  return threads;
}

std::string_view unseen_threads(const Member& member) {
  const Process& process = *member.process;
  if (member.is_stopped()) return "it is stopped, and may be continued";
  if (process.threads.empty() || std::ssize(process.threads) < process.thread_count)
    return "not all of its threads were seen";
  const bool is_python = !process.python_version.empty() || process.trace.store.has_value();
  return is_python && !process.python_stacks_read ? "its stacks could not be read" : "";
}

bool can_act(const Member& member, std::span<const ThreadStatus> threads) {
  if (member.is_gone() || member.process->ending) return false;
  const auto has = [&](ThreadState state) {
    return std::ranges::count(threads, state, &ThreadStatus::state) > 0;
  };
  return !unseen_threads(member).empty() || has(ThreadState::free) || !has(ThreadState::in_call);
}

}  // namespace ddpdiag
