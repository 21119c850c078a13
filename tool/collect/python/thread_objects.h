// What Python's own Thread and Future objects say of a thread: its name, and whom it waits for.
#pragma once

#include "tool/collect/python/thread_states.h"

namespace ddpdiag {

struct ThreadObjects {
  std::string name;
  Address joined_pthread = 0;  // In Thread.join().
  Address awaited_future = 0;  // In Future.result().
  Address running_future = 0;  // A thread pool's worker completes it.
};

// `stack` is what `frames` were read as.
ThreadObjects read_thread_objects(const PythonHeap& heap, const FrameChain& frames,
                                  const Stack& stack);

}  // namespace ddpdiag
