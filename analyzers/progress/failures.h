// Tells the ranks that failed by themselves from those that they took down.
#pragma once

#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

struct Failure {
  const Member* member = nullptr;
  std::optional<PythonException> exception;
  std::optional<int> signal;  // That it died of, unless an exception came first.
};

// The earliest first. A rank that is still alive is one if it has raised and others wait for it.
std::vector<Failure> own_failures(const Job& job, const WaitGraph& graph);

}  // namespace ddpdiag
