#include "tool/system/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "tool/system/deadline.h"

namespace ddpdiag {

std::size_t usable_cores() {
  static const std::size_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  return cores;
}

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 std::size_t threads) {
  std::atomic<std::size_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    try {
      for (std::size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  while (helpers.size() + 1 < std::min(threads, count)) helpers.push_back(start_thread(take_turns));
  take_turns();
  for (std::thread& helper : helpers) {
    if (helper.joinable()) helper.join();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ddpdiag
