#include "tool/collect/readers.h"

#include <vector>

#include "tool/collect/value_paths.h"

namespace ddpdiag {

void Readers::add_values(std::span<const Subject> subjects) {
  sources.learn_cells(python.take_cells());
  std::vector<CallPath> present;
  for (const Subject& subject : subjects) add_present_paths(*subject.process, present);
  for (const Subject& subject : subjects) {
    Process& process = *subject.process;
    std::vector<CallPath> paths = present;
    add_recent_paths(process, paths);
    python.read_values(process, *subject.target, paths,
                       [&](const Frame& frame) { return sources.program_of(process, frame); });
  }
}

}  // namespace ddpdiag
