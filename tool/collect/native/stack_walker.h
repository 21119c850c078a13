// Finds the calls that a thread is in, with few or none of its registers.
//
// A stack also holds what calls that have returned left behind, often as whole chains. So a chain
// counts only if the unwind tables lead from it to the thread's start, each of its calls can lead
// to the function below, and something shows that it is in use. Otherwise there is no stack.
#pragma once

#include "tool/collect/native/machine_code.h"
#include "tool/collect/native/stack_samples.h"

namespace ddpdiag {

// For the threads of one process. Addresses are innermost first, and lie inside their instructions.
class StackWalker {
 public:
  explicit StackWalker(AddressSpace& memory)
      : memory_{memory}, unwinder_{memory}, code_{memory, unwinder_} {}

  // From an image with a stack pointer and a program counter.
  std::vector<Address> walk(const ThreadImage& image);

  // Only the calls that it was in throughout, so the innermost ones may be missing.
  std::vector<Address> walk(const StackSamples& samples);

  // The stack's words in which a call has put another return address.
  std::vector<Address> fresh_slots(const ThreadImage& before, const ThreadImage& after);

 private:
  using Chain = std::vector<UnwoundFrame>;

  Unwound past_lost_frame_pointer(const ThreadImage& image, Unwound unwound, bool is_in_use);
  Chain chain_from(const ThreadImage& image, Address slot);
  Chain lasting_part(Chain chain, const StackSamples& samples);
  Chain chain_above_fresh_slots(const StackSamples& samples);
  Chain chain_into_kernel(const StackSamples& samples);
  bool calls_back(const Chain& chain, Address slot);
  bool are_in_one_function(Address one, Address other);

  AddressSpace& memory_;
  Unwinder unwinder_;
  MachineCode code_;
};

}  // namespace ddpdiag
