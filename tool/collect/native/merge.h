// Puts a thread's Python frames in place of the interpreter's own native ones.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzers/model/stack.h"

namespace ddpdiag {

struct NativeFrame {
  enum class Role : std::uint8_t { other, interpreter, interpreter_loop };
  Frame frame;
  Role role = Role::other;
};

// Up to CPython 3.10 each run of the interpreter's loop is one Python frame. Later ones run several
// in one: native frames between those cannot be placed, and are left out.
Stack merge_stacks(const std::vector<NativeFrame>& native, const Stack& python);

}  // namespace ddpdiag
