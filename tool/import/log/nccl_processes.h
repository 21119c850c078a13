// NCCL's own view of a job, from its debug log or from ncclras. It knows processes and
// communicators, but not PyTorch's ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/import/imported_job.h"

namespace ddpdiag {

struct NcclProcess {
  std::string host;
  int pid = 0;
  std::vector<Communicator> communicators;
  bool silent = false;  // Others know its place, but it gave no account of itself.
  bool dead = false;
  std::optional<Incident> error;
  std::string warning;
};

// A process's first largest communicator is taken for its world, which gives its job and its rank.
std::vector<ImportedJob> jobs_of_nccl_processes(std::vector<NcclProcess> processes);

// From NCCL's names: "AllReduce".
OpKind nccl_kind(std::string_view name);

}  // namespace ddpdiag
