#include "analyzers/waiting/activity.h"

#include <algorithm>

#include "analyzers/job/stack_evidence.h"

namespace ddpdiag {
namespace {

bool is_blocked(const Member& member, const Thread& thread) {
  return std::ranges::find(member.blocked, &thread, &Blocked::thread) != member.blocked.end();
}

bool is_autograd(const Thread& thread) { return thread.name.starts_with("pt_autograd"); }

// It does nothing until another thread of its process is done.
bool waits_for_thread(const Member& member, const Thread& thread) {
  if (thread.wait && thread.wait->kind == WaitKind::backward) {
    return std::ranges::any_of(member.blocked,
                               [](const Blocked& b) { return is_autograd(*b.thread); });
  }
  if (thread.python.empty() || (thread.system_call && thread.system_call->timed)) return false;
  const Stack innermost = std::vector(
      thread.python.begin(), thread.python.begin() + std::min<long>(3, std::ssize(thread.python)));
  return thread.python.front().file.ends_with("/threading.py") &&
         (find_frame(innermost, "/threading.py", "join") != nullptr ||
          find_frame(innermost, "/threading.py", "_shutdown") != nullptr ||
          find_frame(innermost, "/concurrent/futures/", "result") != nullptr);
}

bool is_timer(const Stack& python) {
  return python.size() > 2 && std::ranges::all_of(python, [](const Frame& frame) {
           return frame.file.ends_with("/threading.py");
         });
}

bool may_make_calls(const Member& member, const Thread& thread) {
  if (is_autograd(thread)) return false;  // It works only for a thread that is in backward().
  const bool is_main = &thread == member.main_thread();
  if (member.process->python_version.empty()) return is_main || thread.communicates;
  if (thread.python.empty()) return false;
  return is_main || thread.communicates || std::ranges::any_of(thread.python, is_user_frame) ||
         find_frame(thread.python, "/torch/distributed/checkpoint/") != nullptr ||
         is_timer(thread.python);
}

}  // namespace

bool has_left(const Member& member) {
  if (member.is_gone() || member.process->ending) return true;
  const Communicator* world = member.world();
  if (world != nullptr && world->state == CommunicatorState::closed) return true;
  const Thread* main = member.main_thread();
  if (main == nullptr || !member.process->python_stacks_read) return false;
  return main->python.empty() || main->python.back().function == "_shutdown" ||
         find_frame(main->python, "/torch/distributed/", "destroy_process_group") != nullptr;
}

bool is_shutting_down(const Member& member) {
  const Thread* main = member.main_thread();
  if (member.is_gone() || main == nullptr) return false;
  if (member.process->ending) return true;
  if (!member.process->python_stacks_read) return false;
  const Stack& python = main->python;
  return python.empty() ||
         find_frame(python, "/multiprocessing/util.py", "_exit_function") != nullptr ||
         (python.back().function != "<module>" && python.back().function != "_run_module_as_main");
}

bool has_free_thread(const Member& member) {
  const Process& process = *member.process;
  if (member.is_gone() || process.ending) return false;
  if (member.is_stopped() || process.threads.empty()) return true;
  const bool is_python = !process.python_version.empty() || process.trace.store.has_value();
  if (is_python && !process.python_stacks_read) return true;
  return std::ranges::any_of(process.threads, [&](const Thread& thread) {
    return !is_blocked(member, thread) && !waits_for_thread(member, thread) &&
           may_make_calls(member, thread);
  });
}

bool holds_up_rank(const Member& member, const Blocked& blocked, bool listens) {
  return !listens || blocked.thread == member.main_thread() || !has_free_thread(member);
}

bool is_computing(const Member& member) {
  const auto works = [](const Process* process) {
    return std::ranges::any_of(process->threads, [&](const Thread& thread) {
      const bool on_gpu = thread.wait && thread.wait->kind == WaitKind::device;
      return process->state != RunState::gone && (!is_asleep(thread) || on_gpu);
    });
  };
  return works(member.process) || std::ranges::any_of(member.descendants, works);
}

const Thread* leading_thread(const Member& member) {
  const Thread* main = member.main_thread();
  if (main == nullptr) return nullptr;
  const bool only_waits = waits_for_thread(member, *main) && !main->wait;
  // Ray's workers train in a thread, and keep the main one for Ray.
  if (!only_waits && std::ranges::any_of(main->python, is_user_frame)) return main;
  for (const Thread& thread : member.process->threads) {
    if (&thread != main && std::ranges::any_of(thread.python, is_user_frame)) return &thread;
  }
  return main;
}

}  // namespace ddpdiag
