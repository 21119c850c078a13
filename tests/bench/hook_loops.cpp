// Loops over hooked calls whose real functions do nothing. Each returns nanoseconds per turn.
#include <chrono>
#include <cstring>
#include <ctime>
#include <utility>

#include "tests/programs/null_backends/null_backends.h"

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_START_INSTRUMENTATION
#define CALLGRIND_ZERO_STATS
#define CALLGRIND_DUMP_STATS
#endif

namespace {

double time_each(long turns, auto turn) {
  const auto start = std::chrono::steady_clock::now();
  for (long index = 0; index < turns; ++index) turn(index);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(turns);
}

}  // namespace

extern "C" {

// Under callgrind, the instructions between these two go to a file of their own.
void start_counting() {
  CALLGRIND_START_INSTRUMENTATION;
  CALLGRIND_ZERO_STATS;
}
void stop_counting() { CALLGRIND_DUMP_STATS; }

// The least that any recorder must do: read the clock, and fill a slot of a ring like ours.
double floor_loop(long turns) {
  constexpr long slot_count = 1 << 15;
  alignas(64) static volatile std::uint64_t slots[slot_count][8];
  return time_each(turns, [](long index) {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    for (volatile std::uint64_t& word : slots[index % slot_count]) word = time.tv_nsec + index;
  });
}

double nccl_loop(long turns) {
  static ncclComm_t comm = nullptr;
  if (comm == nullptr) ncclCommInitRank(&comm, 1, {}, 0);
  std::uint64_t in = 0;
  std::uint64_t out = 0;
  return time_each(turns,
                   [&](long) { ncclAllReduce(&in, &out, 1, ncclUint64, ncclSum, comm, nullptr); });
}

// The four hooks that one dist.all_reduce passes: the call, its queueing, the wait and the end.
// `tensor` is a real TensorImpl, which the shim reads through PyTorch.
double gloo_loop(long turns, void* tensor) {
  static char group = 0;
  static ddpdiag::inject::BackendOptions settings{};
  auto* given = &settings;
  if (std::exchange(group, 1) == 0) null_gloo::construct(&group, nullptr, 0, 1, &given);
  std::vector<at::Tensor> tensors{{tensor}};
  return time_each(
      turns, [&](long) { null_gloo::wait(null_gloo::all_reduce(&group, tensors, {}).work, 0); });
}

double group_loop(long turns) {
  return time_each(turns, [](long index) {
    ncclUniqueId id{};
    std::memcpy(id.internal, &index, sizeof index);
    ncclComm_t comm = nullptr;
    ncclCommInitRank(&comm, 1, id, 0);
    ncclAllReduce(&index, &id, 1, ncclUint64, ncclSum, comm, nullptr);
    ncclCommDestroy(comm);
  });
}

}  // extern "C"
