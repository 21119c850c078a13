// NCCL's own view of a job, from its debug log or from ncclras. It knows processes and
// communicators, but not PyTorch's ranks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/import/imported_job.h"

namespace ddpdiag {

struct NcclProcess {
  std::string host;
  int pid = 0;
  std::vector<Communicator> communicators;
  bool silent = false;  // Others know its place, but it gave no account of itself.
  std::map<std::string, std::uint64_t>
      last_numbers;  // Of its calls, as NCCL counts, by communicator.
  std::string gpu;   // Its PCI address, if that is known.

  // Its first largest communicator, which is taken for the world. Null if it has none.
  [[nodiscard]] const Communicator* world() const;
};

// A process's world gives its job and its rank.
std::vector<ImportedJob> jobs_of_nccl_processes(std::vector<NcclProcess> processes);

// From NCCL's names: "AllReduce".
OpKind nccl_kind(std::string_view name);

}  // namespace ddpdiag
