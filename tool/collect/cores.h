// Snapshots of a job from its ranks' cores, with the readers that `attach` uses.
#pragma once

#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/system/core_file.h"

namespace ddpdiag {

// One for each host, as far as the cores tell hosts apart. The job's libraries and sources are
// looked for under `root`. A core that cannot be used is named in `problems`.
std::vector<Snapshot> read_cores(std::vector<CoreFile> files, const std::string& root,
                                 std::vector<std::string>& problems);

}  // namespace ddpdiag
