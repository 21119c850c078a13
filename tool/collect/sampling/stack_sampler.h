// Reads one Python thread's stack again and again, cheaply and without stopping it.
#pragma once

#include <map>
#include <tuple>

#include "tool/collect/memory/live_target.h"
#include "tool/collect/memory/symbol_finder.h"
#include "tool/collect/python/thread_states.h"

namespace ddpdiag {

class StackSampler {
 public:
  // Reads no stack of a process that runs no known Python.
  StackSampler(int pid, SymbolFinder& finder);

  // Only the frames that tell what the program does: the innermost, those outside PyTorch and the
  // standard library, and those of loaders and c10d. Empty if the thread moved while it was read.
  Stack read(int tid);

 private:
  // A code object's address may be used again, but hardly with its name and first line.
  using FrameKey = std::tuple<Address, std::int64_t, Address, std::int32_t>;
  struct KnownFrame {
    Frame frame;
    bool tells = false;
  };

  void find_thread(const PythonHeap& heap, int tid);
  const KnownFrame& frame_of(const PythonHeap& heap, const cpython::CodeFrame& at);
  Stack stack_of(const PythonHeap& heap, const FrameChain& chain);

  LiveTarget target_;
  std::optional<cpython::Runtime> runtime_;
  int tid_ = 0;
  PythonThreadState thread_;
  std::map<FrameKey, KnownFrame> frames_;
  std::map<std::vector<const KnownFrame*>, Stack> stacks_;
};

}  // namespace ddpdiag
