// Reads the variables of the conditions that calls depend on, from the frames that are alive.
// Where a process has left a condition's function, `self` and the arguments are followed back
// through the lines that called it. A variable that may have changed since gives nothing.
#pragma once

#include <functional>

#include "analyzers/program/bindings.h"
#include "analyzers/program/call_path.h"
#include "tool/collect/python/python_heap.h"

namespace ddpdiag {

// A source file with all of its text, and what has been worked out about it.
struct ReadProgram {
  explicit ReadProgram(const Outline& whole) : outline{whole} {}

  Outline outline;
  Assignments assignments{outline};
  std::map<int, std::vector<Gate>> gates;  // By line.
};

// Null for a frame whose file could not be read.
using ProgramOf = std::function<ReadProgram*(const Frame&)>;

// A thread's call path, and each of its frames in memory.
struct LivePath {
  CallPath path;
  std::vector<cpython::CodeFrame> frames;
};

// `stack` is what `frames` are known as. Both are innermost first.
LivePath live_path_of(const Stack& stack, std::span<const cpython::CodeFrame> frames);

// For the gates on the threads' own paths, the arguments of their innermost functions, and then the
// gates on `paths`.
std::vector<ConditionValues> read_condition_values(const PythonHeap& heap,
                                                   const std::vector<LivePath>& threads,
                                                   std::span<const CallPath> paths,
                                                   const ProgramOf& program_of);

}  // namespace ddpdiag
