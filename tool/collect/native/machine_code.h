// What a process's x86-64 code says of a word on a stack: whether a call pushed it, and where that
// call can lead. It matches bytes and decodes nothing, so it errs towards "can".
#pragma once

#include <map>
#include <string>

#include "tool/collect/native/unwinder.h"

namespace ddpdiag {

class MachineCode {
 public:
  MachineCode(AddressSpace& memory, Unwinder& unwinder) : memory_{memory}, unwinder_{unwinder} {}

  // Never on another architecture.
  bool is_return_address(Address word) { return target_before(word).has_value(); }

  // The call before `return_address` can lead to the function around `address`.
  bool may_call(Address return_address, Address address);

  // That call names the function around `address` itself.
  bool calls(Address return_address, Address address);

  // That call goes to a function of the C library that makes a system call itself.
  bool calls_kernel(Address return_address);

  // How many bytes the function around `address` keeps for its variables, at least.
  std::size_t least_frame_size(Address address);

 private:
  // 0 for a call through a register or a table.
  std::optional<Address> target_before(Address return_address);
  Address past_linkage_table(Address target);
  std::string body_of(Address address);
  std::vector<Address> tail_calls(Address function);
  bool leads_to(Address target, Address address, int jumps);

  AddressSpace& memory_;
  Unwinder& unwinder_;
  std::map<Address, std::optional<Address>> targets_;
  std::map<std::pair<Address, Address>, bool> links_;
};

}  // namespace ddpdiag
