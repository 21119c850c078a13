// The mappings that hold a process's heap and its threads' stacks.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "analyzers/model/snapshot.h"
#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {

struct AddressRange {
  Address start = 0;
  Address end = 0;

  [[nodiscard]] bool holds(Address address) const { return address >= start && address < end; }
  [[nodiscard]] std::size_t size() const { return end - start; }
};

class WritableMemory {
 public:
  // From the text of /proc/PID/maps.
  explicit WritableMemory(std::string_view maps);

  [[nodiscard]] bool holds(Address address, std::size_t size) const;

  // The outermost bytes of a thread's stack, whether they are in use or not. Empty if unknown.
  [[nodiscard]] AddressRange stack_of(const Process& process, int tid, std::size_t limit) const;

 private:
  struct Mapping {
    Address start = 0;
    bool has_guard_page = false;
  };
  std::map<Address, Mapping> by_end_;
  AddressRange main_stack_;
};

}  // namespace ddpdiag
