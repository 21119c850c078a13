// The code in which a native thread was started, which tells whose thread it is. The C library
// remembers it, so this takes no stop, no unwinding and no symbol, and works on a running thread.
#pragma once

#include <map>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target.h"

namespace ddpdiag {

// For one process. A thread's entry never changes, so each is read once.
class ThreadEntries {
 public:
  // Sets Thread::entry of the threads without Python frames, where it can be read.
  void fill(Process& process, Target& target);

 private:
  std::map<int, Frame> by_tid_;
};

}  // namespace ddpdiag
