// The threads of a running interpreter, and frames of theirs that can be believed.
#pragma once

#include <vector>

#include "tool/collect/python/python_heap.h"

namespace ddpdiag {

// Innermost first.
using FrameChain = std::vector<cpython::CodeFrame>;

struct PythonThreadState {
  Address address = 0;
  Address pthread = 0;
  std::uint64_t native_id = 0;  // In its own PID namespace. 0 before 3.11, stale after a fork.
  bool holds_gil = false;
};

// The main interpreter is the last. Empty before Python has started and after it has ended.
std::vector<Address> read_interpreters(const PythonHeap& heap);

std::vector<PythonThreadState> read_thread_states(const PythonHeap& heap);

// One reading, which is enough for a thread that stands still. Throws BadMemory.
FrameChain read_frames(const PythonHeap& heap, const PythonThreadState& thread);

// The same, from pages that may have been read before.
FrameChain walk_frames(const PythonHeap& heap, const PythonThreadState& thread);

// A thread that runs may change its frames while they are read, so they are read several times.
// Nothing if no two readings fit together.
std::optional<FrameChain> read_settled_frames(const PythonHeap& heap,
                                              const PythonThreadState& thread);

// The outer frames that all readings share: a running thread's stack, less its fleeting calls.
std::optional<FrameChain> agreed_frames(std::vector<FrameChain> readings);

}  // namespace ddpdiag
