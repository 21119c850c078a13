// Matches the target's own names for its threads to the ids that we see them by.
#pragma once

#include <map>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target.h"

namespace ddpdiag {

class ThreadIds {
 public:
  ThreadIds(const Process& process, Target& target, const TargetMemory& memory);

  // 0 if no thread of the process is known by either.
  [[nodiscard]] int tid_of(Address pthread, std::uint64_t native_id = 0) const;

 private:
  const TargetMemory& memory_;
  std::map<std::uint64_t, int> outer_;  // By the id in the target's PID namespace.
};

}  // namespace ddpdiag
