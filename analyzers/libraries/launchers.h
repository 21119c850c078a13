// The programs that start a job's ranks and then only watch them.
#pragma once

#include <string_view>

#include "analyzers/model/stack.h"

namespace ddpdiag {

// A program's file name, or a module's name as `python -m` takes it.
bool is_launcher_name(std::string_view name);

// The Python stack is a launcher's own.
bool is_launching(const Stack& stack);

}  // namespace ddpdiag
