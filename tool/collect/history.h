// What a collector remembers of processes from one snapshot to the next.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tool/collect/native/thread_entry.h"
#include "tool/collect/nccl/nccl_reader.h"
#include "tool/collect/proc/live_process.h"
#include "tool/collect/thread_activity.h"

namespace ddpdiag {

// A pid alone may be reused.
struct ProcessKey {
  int pid = 0;
  std::uint64_t start_ticks = 0;

  auto operator<=>(const ProcessKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The OOM kills of control groups, at this snapshot and at the one before.
class OomCounters {
 public:
  // Call before each snapshot.
  void advance();
  std::uint64_t now(const Cgroups& cgroups) { return counts(cgroups).now; }
  std::uint64_t before(const Cgroups& cgroups) { return counts(cgroups).before; }

 private:
  struct Counts {
    std::uint64_t before = 0;
    std::uint64_t now = 0;
  };
  const Counts& counts(const Cgroups& cgroups);

  std::map<Cgroups, Counts> counts_;
};

struct ProcessHistory {
  Process last;  // Without threads and sockets; with a trace only if no ring holds it.
  Rare<LastSleep> last_sleep;
  Cgroups cgroups;
  std::uint64_t oom_kills_at_first = 0;
  CpuMeter cpu;
  ProcessActivity activity;
  ThreadEntries entries;
  NcclHistory nccl;
};

}  // namespace ddpdiag
