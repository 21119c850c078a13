#include "tool/collect/native/stack_samples.h"

#include <unistd.h>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr useconds_t between_samples = 400;
constexpr std::size_t enough_images = 8;
constexpr int least_samples = 16;
// The kernel shares a thread's time out between user and system in steps of 10 ms.
constexpr Seconds telling_system_time = 0.015;
constexpr Seconds enough_cpu_time = 0.045;
// A thread that the scheduler takes off its core has had it for longer.
constexpr std::uint64_t longest_yielded_turn_ns = 50'000;
constexpr std::uint64_t telling_turns = 4;

struct Usage {
  TaskStat stat;
  std::uint64_t run_ns = 0;
  std::uint64_t turns = 0;
};

Usage usage_of(int pid, int tid) {
  Usage usage{read_thread_stat(pid, tid).value_or(TaskStat{.state = RunState::gone})};
  const std::string schedule = read_task_file(pid, tid, "schedstat");
  if (const auto fields = tokens(schedule); fields.size() == 3) {
    usage.run_ns = leading_number<std::uint64_t>(fields[0]);
    usage.turns = leading_number<std::uint64_t>(fields[2]);
  }
  return usage;
}

bool slept_throughout(const Usage& first, const Usage& last) {
  return first.stat.state == RunState::sleeping && last.stat.state == RunState::sleeping &&
         last.turns == first.turns && last.stat.cpu_time == first.stat.cpu_time;
}

// On a busy machine a thread that yields gets too little time for the kernel's accounts to tell.
bool keeps_calling_kernel(const Usage& first, const Usage& last) {
  const std::uint64_t turns = last.turns - first.turns;
  return last.stat.system_time - first.stat.system_time > telling_system_time ||
         (turns >= telling_turns && last.run_ns - first.run_ns < turns * longest_yielded_turn_ns);
}

}  // namespace

StackSamples sample_stack(Target& target, int tid, AddressRange stack, const HasCalled& has_called,
                          Seconds deadline) {
  const int pid = target.pid();
  const Usage first = usage_of(pid, tid);
  StackSamples samples{{copy_stack(target, stack.start, stack.size())}};
  if (samples.images.front().stack.empty()) return samples;
  for (int count = 1; samples.images.size() < enough_images; ++count) {
    usleep(between_samples);
    ThreadImage image = copy_stack(target, stack.start, stack.size());
    if (has_called(samples.images.back(), image)) samples.images.push_back(std::move(image));
    const Usage last = usage_of(pid, tid);
    const bool sleeps = slept_throughout(first, last);
    samples.is_in_kernel = sleeps || keeps_calling_kernel(first, last);
    const bool shows_enough =
        count >= least_samples && (samples.is_in_kernel || samples.images.size() > 2);
    if (sleeps || shows_enough || last.stat.state == RunState::gone ||
        last.stat.cpu_time - first.stat.cpu_time > enough_cpu_time || monotonic_now() > deadline)
      break;
  }
  return samples;
}

}  // namespace ddpdiag
