#include "analyzers/pace/samples.h"

#include <algorithm>

#include "analyzers/evidence/polling_loop.h"
#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/model/words.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {

// The shim does not see a wait for a future, and without it only stacks tell of any wait. These
// methods have no frame of their own. A wait for a GPU spins.
WaitTest::WaitTest(const Member& member)
    : trace_{member.trace()},
      uses_nccl_{std::ranges::count(member.trace().communicators, "nccl", &Communicator::backend) >
                 0} {
  const bool has_gpu = uses_nccl_ && member.trace().source != TraceSource::shim;
  for (const Stack& stack : member.process->profile->stacks) {
    const Frame top = stack.empty() ? Frame{} : stack.front();
    const std::string line = source_line(member.snapshot->sources, top.file, top.line);
    if (has_gpu && (top.function == "synchronize" || is_in_communication(stack) ||
                    holds_any(line, {".item()", ".cpu()", ".tolist()", ".to(", ".cuda("}))) {
      by_stack_.push_back(Waits::always);
    } else if (is_polling(member, stack)) {
      by_stack_.push_back(Waits::if_in_call);
    } else {
      // With a GPU, backward() sleeps while autograd's thread does its work.
      const bool is_gpu_backward = uses_nccl_ && top.function == "_engine_run_backward";
      const bool may_wait =
          (is_in_communication(stack) || holds(line, ".wait()")) && !is_gpu_backward;
      by_stack_.push_back(may_wait ? Waits::if_asleep : Waits::never);
    }
  }
}

bool WaitTest::operator()(const StackSample& sample) const {
  const Waits waits = sample.stack < by_stack_.size() ? by_stack_[sample.stack] : Waits::never;
  return sample.state == SampleState::waiting || waits == Waits::always ||
         (waits == Waits::if_asleep && sample.state == SampleState::asleep) ||
         (waits == Waits::if_in_call && has_unfinished_call(sample.time));
}

// Where no call has a time of its end, any may be unfinished.
bool WaitTest::has_unfinished_call(Seconds time) const {
  constexpr std::ptrdiff_t latest = 16;
  const auto end = std::ranges::upper_bound(trace_.starts, time, {}, &CallStart::time);
  const std::span<const CallStart> before{end - std::min(end - trace_.starts.begin(), latest), end};
  return std::ranges::any_of(before, [&](const CallStart& start) {
    return start.duration == 0 || start.time + start.duration > time;
  });
}

bool is_polling(const Member& member, const Stack& stack) {
  if (stack.empty()) return false;
  const std::string line =
      source_line(member.snapshot->sources, stack.front().file, stack.front().line);
  if (!holds_any(line, {"sleep(", ".is_completed()", ".done()", ".query()"})) return false;
  const Thread thread{.python = stack};
  const std::optional<PollingLoop> loop = find_polling_loop(member, {member.process, &thread});
  return loop && loop->is_while;
}

const Profile* profile_of(const Member& member) {
  constexpr std::size_t fewest_samples = 10;
  const std::optional<Profile>& profile = member.process->profile;
  return profile && profile->samples.size() >= fewest_samples ? &*profile : nullptr;
}

}  // namespace ddpdiag
