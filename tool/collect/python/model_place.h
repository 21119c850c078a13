// Reads which module and microbatch a thread is in, from the locals of its frames.
#pragma once

#include <optional>
#include <span>

#include "analyzers/model/model_place.h"
#include "tool/collect/python/thread_states.h"

namespace ddpdiag {

// A thread's frames in memory, and what they are known as. Both are innermost first.
struct ReadFrames {
  FrameChain frames;
  Stack stack;
};

// The module is named from the model that holds it, which may be known only to another of the
// process's threads. Nothing if the thread is in neither. May throw BadMemory.
std::optional<ModelPlace> read_model_place(const PythonHeap& heap, const ReadFrames& thread,
                                           std::span<const ReadFrames> all_threads);

}  // namespace ddpdiag
