// Watches the communicators of an NCCL whose layouts are unknown, or which keeps no list of them.
// Each lies between two magic words, and every launch changes something in between.
#pragma once

#include <map>
#include <set>

#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {

class OpaqueCommunicators {
 public:
  // Looks at those that were `found` now and at all that were before. Returns how many changed.
  std::size_t add_look(const std::set<Address>& found, MemorySource& source);

  [[nodiscard]] std::size_t count() const { return digests_.size(); }

 private:
  std::map<Address, std::size_t> digests_;
};

}  // namespace ddpdiag
