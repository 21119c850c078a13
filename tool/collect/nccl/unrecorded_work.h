// Tells from repeated looks whether a process with a ring gets on with NCCL calls that are not in
// it. An engine that calls NCCL through ctypes makes such calls whenever the plugin is not ours.
#pragma once

#include "analyzers/model/trace.h"

namespace ddpdiag {

// What one look showed of the communicators in a process's memory.
struct NcclMotion {
  std::size_t held = 0;
  std::size_t moved = 0;         // Since the look before.
  bool may_have_graphs = false;  // Their launches leave no trace in a communicator.
};

class UnrecordedWork {
 public:
  // Returns when such work was last seen, if it ever was.
  std::optional<Seconds> add_look(const Trace& trace, const NcclMotion& motion, Seconds now);

 private:
  std::uint64_t last_order_ = 0;
  std::optional<std::uint64_t> gpu_waits_;
  std::optional<Seconds> seen_at_;
};

}  // namespace ddpdiag
