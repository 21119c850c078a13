#include "tool/collect/native/writable_memory.h"

#include <algorithm>

namespace ddpdiag {

WritableMemory::WritableMemory(Target& target) : target_{target} {
  Address guard_end = 0;
  for (const Mapping& mapping : target.mappings()) {
    if (mapping.is_file()) continue;
    if (!mapping.is_readable) guard_end = mapping.end;
    if (!mapping.is_writable) continue;
    by_end_[mapping.end] = {mapping.start, mapping.start == guard_end};
    if (mapping.path == "[stack]") main_stack_ = {mapping.start, mapping.end};
  }
}

bool WritableMemory::holds(Address address, std::size_t size) const {
  const auto found = by_end_.upper_bound(address);
  return found != by_end_.end() && address >= found->second.start && found->first - address >= size;
}

AddressRange WritableMemory::stack_of(const Process& process, int tid, std::size_t limit) const {
  // glibc keeps its record of a thread, with the robust list, just above that thread's stack.
  const Address robust_list = target_.robust_list(tid);
  AddressRange stack;
  bool has_guard_page = false;
  if (holds(robust_list, sizeof(Address))) {
    const Region& region = by_end_.upper_bound(robust_list)->second;
    stack = {region.start, robust_list - robust_list % sizeof(Address)};
    has_guard_page = region.has_guard_page;
  }
  // A forked child goes on in the stack of the thread that forked it.
  if (tid == process.pid && !(process.forked && has_guard_page)) stack = main_stack_;
  return {stack.end - std::min(stack.size(), limit), stack.end};
}

}  // namespace ddpdiag
