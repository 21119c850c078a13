// Says why the kernel refused access to a process, and what would allow it.
#pragma once

#include <string>

namespace ddpdiag {

// What the kernel weighs before it lets one process read or trace another.
struct AccessFacts {
  int yama_scope = 0;
  bool same_user = true;
  std::string owner;
  bool dumpable = true;
  bool may_trace_all = false;  // We have CAP_SYS_PTRACE.
  bool is_root = false;
  bool in_container = false;
};

// For the errno of a failed ptrace, process_vm_readv or read under /proc/PID.
std::string explain_denial(int pid, int error);

std::string explain_denial(int pid, int error, const AccessFacts& facts);

}  // namespace ddpdiag
