// The system calls that a thread can sleep in, and where their arguments say what it waits for.
#pragma once

#include <cstdint>
#include <string_view>

namespace ddpdiag {

// What the arguments name.
enum class CallShape : std::uint8_t {
  nothing,
  sleep,
  futex,
  descriptor,  // Argument 0.
  path,        // Argument 0.
  path_at,     // Argument 1, relative to the folder in argument 0.
  flock,
  fcntl,
  poll,
  select,
  epoll,
  wait4,
  waitid,
};

struct CallInfo {
  long number = 0;
  std::string_view name;
  CallShape shape = CallShape::nothing;
  int timeout_pointer = -1;       // The argument that points at a timeout, if there is one.
  int timeout_milliseconds = -1;  // The argument that holds one, negative for none.
};

// For the architecture that ddpdiag was built for. Null if the call is not in the table.
const CallInfo* find_system_call(long number);

// The call that sleeps in this kernel function (/proc/PID/wchan), if that is telling.
const CallInfo* system_call_sleeping_in(std::string_view kernel_function);

}  // namespace ddpdiag
