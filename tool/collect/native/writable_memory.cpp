#include "tool/collect/native/writable_memory.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {

WritableMemory::WritableMemory(std::string_view maps) {
  Address guard_end = 0;
  for (const std::string_view line : tokens(maps, "\n")) {
    if (line.find('/') != line.npos) continue;
    const AddressRange range{leading_number<Address>(line, 16),
                             leading_number<Address>(line.substr(line.find('-') + 1), 16)};
    if (line.find(" ---p ") != line.npos) guard_end = range.end;
    if (line.find(" rw") == line.npos) continue;
    by_end_[range.end] = {range.start, range.start == guard_end};
    if (line.ends_with("[stack]")) main_stack_ = range;
  }
}

bool WritableMemory::holds(Address address, std::size_t size) const {
  const auto found = by_end_.upper_bound(address);
  return found != by_end_.end() && address >= found->second.start && found->first - address >= size;
}

AddressRange WritableMemory::stack_of(const Process& process, int tid, std::size_t limit) const {
  // glibc keeps its record of a thread, with the robust list, just above that thread's stack.
  Address robust_list = 0;
  std::size_t size = 0;
  AddressRange stack;
  bool has_guard_page = false;
  if (syscall(SYS_get_robust_list, tid, &robust_list, &size) == 0 && holds(robust_list, size)) {
    const Mapping& mapping = by_end_.upper_bound(robust_list)->second;
    stack = {mapping.start, robust_list - robust_list % sizeof(Address)};
    has_guard_page = mapping.has_guard_page;
  }
  // A forked child goes on in the stack of the thread that forked it.
  if (tid == process.pid && !(process.forked && has_guard_page)) stack = main_stack_;
  return {stack.end - std::min(stack.size(), limit), stack.end};
}

}  // namespace ddpdiag
