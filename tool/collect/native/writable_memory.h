// The mappings that hold a process's heap and its threads' stacks.
#pragma once

#include <map>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target.h"

namespace ddpdiag {

struct AddressRange {
  Address start = 0;
  Address end = 0;

  [[nodiscard]] bool holds(Address address) const { return address >= start && address < end; }
  [[nodiscard]] std::size_t size() const { return end - start; }
};

class WritableMemory {
 public:
  explicit WritableMemory(Target& target);

  [[nodiscard]] bool holds(Address address, std::size_t size) const;

  // The outermost bytes of a thread's stack, whether they are in use or not. Empty if unknown.
  [[nodiscard]] AddressRange stack_of(const Process& process, int tid, std::size_t limit) const;

 private:
  struct Region {
    Address start = 0;
    bool has_guard_page = false;
  };
  Target& target_;
  std::map<Address, Region> by_end_;
  AddressRange main_stack_;
};

}  // namespace ddpdiag
