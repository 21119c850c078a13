// Everything that a snapshot takes from one CPython, out of its memory alone.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/python/cells.h"
#include "tool/collect/python/process_groups.h"
#include "tool/collect/python/thread_objects.h"

namespace ddpdiag {

struct PythonThread {
  PythonThreadState state;
  std::optional<Stack> stack;  // Nothing if it could not be read.
  std::optional<PythonException> exception;
  ThreadObjects objects;
  FrameChain frames;  // Those of `stack`.
  std::optional<ModelPlace> model_place;
};

struct InterpreterState {
  std::string python_version;
  std::string torch_version;
  std::map<std::string, std::string> environment;  // The allow-listed part of os.environ.
  ProcessGroups groups;
  Cells cells;
  std::optional<std::vector<PythonThread>> threads;  // Nothing if their list could not be read.
};

// Whether the kernel has just shown the thread in a lasting sleep.
using IsAsleep = std::function<bool(const PythonThreadState&)>;

// What cannot be read is left out.
InterpreterState read_interpreter_state(const PythonHeap& heap, const IsAsleep& is_asleep = {});

}  // namespace ddpdiag
