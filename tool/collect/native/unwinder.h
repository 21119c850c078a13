// Walks the copy of a stack with libunwind.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tool/collect/native/address_space.h"
#include "tool/collect/native/thread_image.h"

struct unw_addr_space;

namespace ddpdiag {

struct Unwound {
  // Innermost first. Each lies inside its instruction: for a caller, inside the call.
  std::vector<std::uint64_t> addresses;
  bool lacked_registers = false;  // It would go further with all of the thread's registers.
};

// For the threads of one process.
class Unwinder {
 public:
  explicit Unwinder(AddressSpace& memory);

  Unwound unwind(const ThreadImage& image);

 private:
  AddressSpace& memory_;
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space*)> space_;
};

}  // namespace ddpdiag
