// Gathers what any number of saved logs say, and sorts it into jobs.
#pragma once

#include <string_view>
#include <vector>

#include "tool/import/dump/tree.h"
#include "tool/import/imported_job.h"
#include "tool/import/log/nccl_debug.h"

namespace ddpdiag {

class LogReader {
 public:
  // Both return whether they recognised anything.
  bool add(std::string_view log);
  bool add_ras_json(const Tree& tree, Value root);

  // In the order in which the logs show them.
  std::vector<ImportedJob> finish() &&;

 private:
  void add_run(ImportedJob run, bool follows_another);

  std::vector<ImportedJob> runs_;  // As PyTorch and torchrun tell them.
  std::vector<ImportedJob> ras_reports_;
  NcclDebugReader nccl_;  // One for all files, since NCCL_DEBUG_FILE makes one for each process.
};

}  // namespace ddpdiag
