// Lists of host names, as people and schedulers write them. Each host comes once, in order. Every
// name is safe to put in a command line; anything else throws Error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

using Hosts = std::vector<std::string>;

// Separated by commas or blanks, with Slurm's ranges: "login,gpu[01-03,7]". mpirun's slot counts,
// as in "gpu1:8", are ignored.
Hosts parse_host_list(std::string_view list);

// The first word of each line, as in the host files of Open MPI, MPICH and DeepSpeed.
Hosts parse_host_file(std::string_view text);

}  // namespace ddpdiag
