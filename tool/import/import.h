// Reads what a job left behind: bundles, `collect` output, Flight Recorder dumps, logs and cores,
// in any mix of files, folders and archives. Formats are recognised by content.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/import/core_files.h"

namespace ddpdiag {

struct Imported {
  std::vector<Snapshot> snapshots;
  std::vector<std::string> problems;  // Each names a file and says why it was not used, or not all.
  std::vector<std::string> verdicts;  // Of each bundle, as it was saved. Empty if it does not say.
  std::vector<CoreFile> cores;        // For read_cores.
  // The name and text of the last JSON report. It holds findings, but nothing to analyse.
  std::optional<std::pair<std::string, std::string>> finished_report;
};

// Takes a ring, whose reader lies in a later layer. It may throw Error.
using RingSink = std::function<void(const std::string& name, std::string_view bytes)>;

// "-" is standard input. A bad file never stops the others from being read.
Imported import_paths(std::span<const std::string> paths, const RingSink& add_ring = {});

}  // namespace ddpdiag
