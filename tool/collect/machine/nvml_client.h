// The process that asks NVIDIA's driver about the GPUs, and the memory in which it answers.
//
// Any call to NVML can block for ever, and killing a client in such a call has frozen GPUs. So the
// client is a child that nobody waits for or kills, with a thread for each GPU. It says when it
// enters a call, which makes its silence a reading too.
#pragma once

#include <semaphore.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "analyzers/model/trace.h"

namespace ddpdiag {

struct GpuCounter {
  std::atomic<Seconds> first_read_at;  // 0 if the GPU has no such counter.
  std::atomic<std::uint64_t> first;
  std::atomic<std::uint64_t> latest;
  std::atomic<Seconds> rose_at;
};

struct GpuAnswers {
  struct Xid {
    std::atomic<Seconds> time;  // 0 in a free place.
    std::atomic<std::uint64_t> number;
  };

  sem_t wanted;                       // Posted for a sample before the next regular one.
  std::atomic<Seconds> asking_since;  // 0 outside a call.
  std::atomic<Seconds> sampled_at;    // When the last whole sample was begun.

  std::atomic<bool> has_address;
  std::atomic<const void*> handle;  // NVML's, by which an event names its GPU.
  std::atomic<unsigned> domain, bus, device;
  std::atomic<bool> is_lost, needs_reset, has_failed_remapping;
  std::atomic<int> percent_used{-1};
  // As of the last sample in which it had work.
  std::atomic<unsigned> clock, highest_clock;
  std::atomic<std::uint64_t> clock_reasons;
  GpuCounter memory_errors, nvlink_errors, nvlink_failures;
  std::array<std::atomic<int>, 64> pids;  // The latest that were seen to use it, living or not.
  std::array<Xid, 16> xids;               // Each number's first time.
};

struct NvmlAnswers {
  std::atomic<Seconds> asking_since;  // While the driver starts. 0 outside a call.
  std::atomic<bool> has_started;
  std::atomic<unsigned> gpu_count;
  std::array<GpuAnswers, 64> gpus;
};

// For a forked child. It returns at once without a driver, and otherwise after SIGTERM, which the
// end of `parent` sends too, once no call is under way.
void run_nvml_client(NvmlAnswers& answers, int parent);

// From GpuAnswers::clock_reasons. Empty if nothing but a lack of work holds the clock down.
std::string_view clock_limit_in(std::uint64_t reasons);

}  // namespace ddpdiag
