// Python and native stacks, and the test for which frames are the user's own.
#pragma once

#include <map>
#include <string>

#include "analyzers/model/shared_list.h"

namespace ddpdiag {

struct Frame {
  std::string file;  // The source file; for a native frame without debug info, its library.
  int line = 0;      // 0 when unknown.
  std::string function;
  bool native = false;
  // A few telling locals, as Python would print them but without quotes. Live stacks only.
  std::map<std::string, std::string> locals;

  bool operator==(const Frame&) const = default;
};

// Innermost frame first.
using Stack = SharedList<Frame>;

// False for the standard library, installed packages, generated code and code without a line.
bool is_user_frame(const Frame& frame);

// The user's frames; for a program that is itself an installed package, its frames outside PyTorch.
Stack user_frames(const Stack& stack);

// The user's frames and those of installed packages other than PyTorch.
Stack program_frames(const Stack& stack);

// The innermost frame in a file whose path holds `path_part`, and of `function` if one is given.
const Frame* find_frame(const Stack& stack, std::string_view path_part,
                        std::string_view function = {});

// A forked child's stack goes on into the frames that its parent had at the fork.
struct ForkedStack {
  Stack own;
  Stack inherited;
};
ForkedStack split_at_fork(const Stack& stack);

// "train.py:61".
std::string short_place(const Frame& frame);

}  // namespace ddpdiag
