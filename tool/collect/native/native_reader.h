// Native stacks of live threads, and the source lines of recorded return addresses.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <span>
#include <string>
#include <tuple>

#include "tool/collect/native/library.h"
#include "tool/collect/ring/ring_reader.h"

namespace ddpdiag {

// Indexes each library once, however many processes map it.
class NativeReader {
 public:
  // A thread's Python frames at this moment, if they can be read.
  using PythonNow = std::function<std::optional<Stack>(int tid)>;

  // Fills Thread::native, with the Python frames of the same moment in place of the interpreter's.
  // A thread that has moved gets those as its Python stack too. What fails becomes a gap.
  void read(Process& process, const PythonNow& python_now = {});

  // Turns sites that name only a library into source lines. The process may be gone.
  void resolve(Process& process, std::span<const NativeSite> sites);

 private:
  Library& library(int pid, const std::string& name);

  std::map<std::tuple<std::string, dev_t, ino_t>, Library> libraries_;
};

}  // namespace ddpdiag
