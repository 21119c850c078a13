// Nanoseconds on the monotonic clock. Neither read makes a system call.
#pragma once

#include <cstdint>
#include <ctime>

namespace ddpdiag::inject {

inline std::uint64_t read_clock(clockid_t clock) noexcept {
  timespec time;
  clock_gettime(clock, &time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

inline std::uint64_t now() noexcept { return read_clock(CLOCK_MONOTONIC); }

// Right to a few milliseconds, at a fraction of the cost.
inline std::uint64_t rough_now() noexcept { return read_clock(CLOCK_MONOTONIC_COARSE); }

}  // namespace ddpdiag::inject
