// The state of each thread of a rank. Free is the default: a thread that is unknown, unread or in a
// wait that may end by itself could make any call.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/model/proof.h"

namespace ddpdiag {

struct ThreadStatus {
  const Thread* thread = nullptr;
  ThreadState state = ThreadState::free;
  const Blocked* blocked = nullptr;  // Also for a free thread, whose wait is in doubt.
  int joins = 0;
  std::optional<int> signal;  // Its handler alone keeps the thread free.
};

// In the order of the process's threads.
std::vector<ThreadStatus> thread_states(const Member& member);

// Why threads that were not seen could act, as in "its stacks could not be read". Empty if all
// were seen.
std::string_view unseen_threads(const Member& member);

// It is alive, and either no thread is in a call or one is free.
bool can_act(const Member& member, std::span<const ThreadStatus> threads);

}  // namespace ddpdiag
