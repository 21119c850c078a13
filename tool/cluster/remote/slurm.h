// The nodes of a Slurm job, each reached by a step of that job that shares its CPUs, memory and
// GPUs.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "tool/cluster/remote/remote_hosts.h"

namespace ddpdiag {

// Of a heterogeneous job, any component's id gives all. Removes from our own environment the
// variables that would change what squeue and srun do. Throws Error.
RemoteHosts find_slurm_nodes(const std::string& job, Seconds patience);

// By job id and node, from what `scontrol --details show job` prints.
using GpuCounts = std::map<std::pair<std::string, std::string>, int>;
GpuCounts parse_gpu_counts(std::string_view details);

}  // namespace ddpdiag
