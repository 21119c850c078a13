// Which processes are ranks, and which rank each is.
#pragma once

#include "analyzers/job/nccl_census.h"

namespace ddpdiag {

struct Place {
  Rank rank = 0;
  int world_size = 0;
  bool from_environment = false;
};

// What torchrun, MPI or Slurm told the process.
std::optional<Place> place_by_environment(const Process& process);

// The ranks of one host, in order of their start. Default groups decide first, then the arguments
// of init_process_group, then the launcher's environment, then the widest communicator of NCCL's
// own. Launchers and workers are no ranks. Each has the number that it has in its latest world.
std::vector<Member> place_ranks(const Snapshot& snapshot, const NcclCensus& census);

// Its store was seen, and is not only named by its environment.
bool has_store(const Member& member);

// Where the rank looks for its store, from its trace or else its environment. Port 0 if unknown.
Store store_of(const Member& member);

}  // namespace ddpdiag
