// Native stacks of threads, and the source lines of recorded return addresses.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "tool/collect/memory/target.h"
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
  void read(Process& process, Target& target, const PythonNow& python_now = {});

  // Turns sites that name only a library into source lines. The process may be gone.
  void resolve(Process& process, std::span<const NativeSite> sites);

 private:
  Library& library(int pid, const std::string& name);
  Library& library(Target& target, const Mapping& mapping);

  std::mutex mutex_;  // Of the libraries, while several threads read().
  std::map<std::pair<std::string, std::string>, Library> libraries_;  // By path and identity.
};

}  // namespace ddpdiag
