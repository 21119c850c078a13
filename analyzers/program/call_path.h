// The user's lines that lead to a call, and the values that were read along them.
#pragma once

#include <span>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// The user's frames, outermost first. Those that a process inherited at a fork are none of its own.
using CallPath = std::vector<Frame>;
CallPath call_path_of(const Stack& stack);

inline bool is_same_function(const Frame& one, const Frame& other) {
  return one.file == other.file && one.function == other.function;
}

inline bool is_same_line(const Frame& one, const Frame& other) {
  return one.line == other.line && one.file == other.file;
}

// As in ConditionValues, for a condition at `line` in the function of the path's frame at `depth`.
Stack place_on(const CallPath& path, std::size_t depth, int line);

// Empty if none were read.
std::map<std::string, std::string> values_at(const Process& process, const Stack& place);

}  // namespace ddpdiag
