// Where a rank's program was, seen again and again from outside.
#pragma once

#include "analyzers/model/trace.h"

namespace ddpdiag {

enum class SampleState : std::uint8_t {
  running,
  asleep,
  waiting,  // The shim showed it waiting for its peers or its GPU.
};

// What one of a rank's DataLoader workers was doing. They are looked at in turn, now and then.
enum class WorkerState : std::uint8_t { unseen, idle, fetching };

struct StackSample {
  Seconds time = 0;         // Equal for the samples of one round on a host.
  std::uint32_t stack = 0;  // An index into Profile::stacks.
  SampleState state = SampleState::running;
  Seconds starved = 0;  // How long, since sampling began, it was ready to run and had no core.
  WorkerState worker = WorkerState::unseen;
};

struct Profile {
  // One that waits for a DataLoader goes on into the frames of a worker that was fetching.
  std::vector<Stack> stacks;
  std::vector<StackSample> samples;  // By time. The old ones are thinned out.

  [[nodiscard]] const Stack& stack_of(const StackSample& sample) const {
    static const Stack none;
    return sample.stack < stacks.size() ? stacks[sample.stack] : none;
  }
};

}  // namespace ddpdiag
