// Walks the copy of a stack with libunwind.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tool/collect/native/address_space.h"
#include "tool/collect/native/thread_image.h"
#include "tool/collect/native/writable_memory.h"

struct unw_addr_space;

namespace ddpdiag {

struct UnwoundFrame {
  Address address = 0;  // Inside its instruction: for a caller, inside the call.
  Address stack_pointer = 0;

  bool operator==(const UnwoundFrame&) const = default;
};

struct Unwound {
  std::vector<UnwoundFrame> frames;  // Innermost first.
  bool is_whole = false;             // It ends in the function that the thread started in.
  bool lacked_registers = false;     // It would go further with all of the thread's registers.
};

// For the threads of one process.
class Unwinder {
 public:
  explicit Unwinder(AddressSpace& memory);

  Unwound unwind(const ThreadImage& image);
  // From a frame in the image, whatever the image's registers. Only on x86-64.
  Unwound unwind_from(const ThreadImage& image, const UnwoundFrame& frame,
                      std::optional<Address> frame_pointer = {});

  // By the unwind tables. Empty outside code.
  AddressRange function_around(Address address);

 private:
  Unwound unwind(const ThreadImage& image, const std::map<int, std::uint64_t>& registers);

  std::map<Address, AddressRange> functions_;
  AddressSpace& memory_;
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space*)> space_;
};

}  // namespace ddpdiag
