// Readings of the machine, each tied to the ranks that use the part which it is about.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

struct Clue {
  Reading reading;
  std::string host;  // Empty if nothing names it.
  RankSet ranks;     // Empty only for a job of which no rank there is known.
  // The ranks were seen to use the part. Otherwise they are all those that may.
  bool is_exact = false;
};

enum class Part : std::uint8_t { none, gpu, port, load, storage, host };
Part part_of(Sign sign);

// Of a file such as a saved dmesg, which shows a machine and no job.
bool is_machine_file(const Snapshot& snapshot);

struct ClueSources {
  std::span<const RankProcess> ranks;
  std::span<const Statement> statements;
  std::span<const Snapshot> snapshots;  // Only the machine files among them are read.
};

// Leaves out what is about parts that the job does not use, and of a GPU's Xids all but the one
// that tells.
std::vector<Clue> find_clues(const ClueSources& sources);

}  // namespace ddpdiag
