// The registers that /proc/PID/task/TID/syscall shows of a thread that is not running.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ddpdiag {

struct SleepPoint {
  long system_call = -1;  // Negative outside one, as in a page fault.
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t stack_pointer = 0;
  std::uint64_t program_counter = 0;

  bool operator==(const SleepPoint&) const = default;
};

// Nothing for a running thread.
std::optional<SleepPoint> parse_sleep_point(std::string_view text);

// It rises each time that the thread goes to sleep.
std::uint64_t times_slept(int pid, int tid);

}  // namespace ddpdiag
