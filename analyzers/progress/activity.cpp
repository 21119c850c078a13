#include "analyzers/progress/activity.h"

#include <algorithm>

#include "analyzers/libraries/library_code.h"
#include "analyzers/progress/thread_states.h"

namespace ddpdiag {
namespace {

// It does nothing until another thread of its process is done.
bool waits_for_thread(const Thread& thread) {
  if (thread.python.empty() || (thread.system_call && thread.system_call->timed)) return false;
  const Stack innermost = std::vector(
      thread.python.begin(), thread.python.begin() + std::min<long>(3, std::ssize(thread.python)));
  return !is_user_frame(innermost.front()) &&
         (is_at(innermost, LibraryCode::joins_thread) ||
          is_at(innermost, LibraryCode::joins_threads_at_exit) ||
          is_at(innermost, LibraryCode::awaits_future));
}

}  // namespace

bool has_left(const Member& member) {
  if (member.is_gone() || member.process->ending) return true;
  const Communicator* world = member.world();
  if (world != nullptr && world->state == CommunicatorState::closed) return true;
  const Thread* main = member.main_thread();
  if (main == nullptr || !member.process->python_stacks_read) return false;
  return main->python.empty() || main->python.back().function == "_shutdown" ||
         (is_at(main->python, LibraryCode::destroys_group) && !destroys_subgroup(member));
}

bool destroys_subgroup(const Member& member) {
  const Thread* main = member.main_thread();
  if (main == nullptr) return false;
  const std::string name =
      local_of(frame_at(main->python, LibraryCode::destroys_group), "group_name");
  return !name.empty() && member.world() != nullptr && name != member.world()->name;
}

bool is_shutting_down(const Member& member) {
  const Thread* main = member.main_thread();
  if (member.is_gone() || main == nullptr) return false;
  if (member.process->ending) return true;
  if (!member.process->python_stacks_read) return false;
  const Stack& python = main->python;
  return python.empty() || is_at(python, LibraryCode::exit_handlers) ||
         (python.back().function != "<module>" && python.back().function != "_run_module_as_main");
}

bool holds_up_rank(const Member& member, const Blocked& blocked, bool listens) {
  return !listens || blocked.thread == member.main_thread() ||
         blocked.thread == leading_thread(member) || !can_act(member, thread_states(member));
}

const Thread* leading_thread(const Member& member) {
  const Thread* main = member.main_thread();
  if (main == nullptr) return nullptr;
  const bool only_waits = waits_for_thread(*main) && !main->wait;
  // Ray's workers train in a thread, and keep the main one for Ray.
  if (!only_waits && std::ranges::any_of(main->python, is_user_frame)) return main;
  for (const Thread& thread : member.process->threads) {
    if (&thread != main && std::ranges::any_of(thread.python, is_user_frame)) return &thread;
  }
  return main;
}

}  // namespace ddpdiag
