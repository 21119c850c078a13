// Reads a process's CPython and PyTorch state from its memory, without stopping it.
#pragma once

#include <functional>
#include <memory>

#include "tool/collect/memory/target.h"
#include "tool/collect/python/cells.h"
#include "tool/collect/python/condition_values.h"

namespace ddpdiag {

// Reads one thread's frames again, without their locals. Empty if the process had none.
// It uses the target that the process was read from.
using StackRereader = std::function<std::optional<Stack>(int tid)>;

// Keeps what it learns about binaries, so that ranks of one job share the work.
class PythonReader {
 public:
  PythonReader();
  ~PythonReader();

  // Needs `pid` and the threads' tids. Fills python_version, torch_version, python_stacks_read and
  // each thread's python, holds_gil and exception, and adds the allow-listed variables of
  // os.environ to `environment`. If the process has no trace, it fills `trace` and `idle` from
  // PyTorch's Flight Recorder. What fails becomes a gap.
  StackRereader read(Process& process, Target& target);

  // The notebooks' cells of the processes that were read since the last call.
  Cells take_cells();

  // Fills `values`, for a process that was just read: see python/condition_values.h.
  void read_values(Process& process, Target& target, std::span<const CallPath> paths,
                   const ProgramOf& program_of);

 private:
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace ddpdiag
