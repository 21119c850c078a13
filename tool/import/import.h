// Reads what a job left behind: bundles, `collect` output, Flight Recorder dumps and logs, in any
// mix of files, folders and archives. Formats are recognised by content.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

struct Imported {
  std::vector<Snapshot> snapshots;
  std::vector<std::string> problems;  // Each names a file and says why it was not used, or not all.
};

// "-" is standard input. A bad file never stops the others from being read.
Imported import_paths(std::span<const std::string> paths);

}  // namespace ddpdiag
