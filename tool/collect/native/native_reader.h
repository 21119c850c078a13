// Native stacks of live threads, and the source lines of recorded return addresses.
#pragma once

#include <sys/types.h>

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
  // Fills Thread::native, from the Python stacks too. What fails becomes a gap.
  void read(Process& process);

  // Turns sites that name only a library into source lines. The process may be gone.
  void resolve(Process& process, std::span<const NativeSite> sites);

 private:
  Library& library(int pid, const std::string& name);

  std::map<std::tuple<std::string, dev_t, ino_t>, Library> libraries_;
};

}  // namespace ddpdiag
