// What was read of a host's GPUs, ports and file systems, live or from a saved file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzers/model/trace.h"

namespace ddpdiag {

// Each says what Reading::part, value and detail hold.
enum class Sign : std::uint8_t {
  other,  // Of a later release.

  // The part is a GPU's PCI address, "0000:3b:00", or empty if the GPU is not known.
  gpu_use,  // The share of time in which it ran a kernel. The one sign that is normal.
  gpu_lost,
  gpu_silent,       // Seconds without an answer. With no part, of the whole driver.
  gpu_needs_reset,  // The detail says why.
  memory_errors,    // How many that ECC could not correct.
  nvlink_errors,    // How many that the link corrected.
  nvlink_failures,  // How often a link had to be set up anew.
  clock_held,       // The share of its highest clock. The detail is by what: "heat".
  xid,              // Its number. The detail is the kernel's line.
  switch_error,     // A fatal SXid's number. The part is the NVSwitch.

  // The part is a network interface or an InfiniBand device.
  port_down,
  port_flapped,  // How often it went down.
  port_errors,   // How many.

  // The part is a cgroup's folder, or empty for the host.
  cpu_throttled,    // The share of periods in which the quota ran out. The detail is that quota.
  memory_pressure,  // The share of time in which all of its work stood still.
  io_pressure,      // The same.

  // The part is a mount point or a path, and the detail the type of its file system.
  disk_full,  // Its size in bytes.
  mount_silent,
  disk_sleep,   // Seconds for which a thread has slept there without waking.
  disk_errors,  // The part is the device.

  host_failed,  // By a scheduler's word.
};

enum class Timing : std::uint8_t {
  unknown,  // It may be older than the job.
  during_job,
  other_time,  // A saved file dates it before the job, or after.
};

struct Reading {
  Sign sign = Sign::other;
  std::string part;
  double value = 0;
  std::string detail;
  std::vector<int> pids;  // The processes that were seen to use the part, or to meet the fault.
  Timing timing = Timing::unknown;
  Seconds time = 0;    // When a counter was last seen to rise. 0 for a state that lasts.
  std::string source;  // The saved file that it comes from, if any.
};

// What NCCL's kernels count themselves under NCCL_PROGRESS_COUNTERS=1, over any kind of link.
struct KernelProgress {
  std::uint64_t finished = 0;  // Collectives.
  bool is_active = false;      // Some channel is in a call.

  bool operator==(const KernelProgress&) const = default;
};

}  // namespace ddpdiag
