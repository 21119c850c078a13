// Copies of the stack of a thread whose registers are unknown, taken while it goes on.
#pragma once

#include "tool/collect/native/thread_image.h"
#include "tool/collect/native/writable_memory.h"

namespace ddpdiag {

struct StackSamples {
  std::vector<ThreadImage> images;  // Oldest first. Between any two the thread made a call.
  bool is_in_kernel = false;        // It slept throughout, or kept making system calls.
};

using HasCalled = std::function<bool(const ThreadImage& before, const ThreadImage& after)>;

// Returns once the samples show enough, or the thread has run for long and they show nothing.
StackSamples sample_stack(Target& target, int tid, AddressRange stack, const HasCalled& has_called,
                          Seconds deadline);

}  // namespace ddpdiag
