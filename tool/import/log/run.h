// What the lines of one run said, before its parts are matched with each other.
#pragma once

#include "tool/import/log/nccl_processes.h"
#include "tool/import/log/torchrun.h"
#include "tool/import/log/watchdog.h"

namespace ddpdiag {

struct LoggedRun {
  Endings endings;
  WatchdogReader watchdog;
  std::vector<Statement> statements;
  std::vector<NcclProcess> nccl;
  std::optional<ImportedJob> ras;
  std::optional<int> start_minute;  // Of the year.
  std::optional<int> minute;        // At the last error that has one.
  std::string script;               // The name of the file that failed, if the log gives it.
  int world_size = 0;               // As it is stated, or 0.
  bool has_moved = false;
};

// Adds another file, or another host's part, of the run.
void absorb(LoggedRun& run, LoggedRun other);

// The run's job comes last, after any others that only NCCL's lines show.
std::vector<ImportedJob> jobs_of(LoggedRun run);

// One may be the other's short name, or an address.
bool may_be_one_host(std::string_view one, std::string_view other);

}  // namespace ddpdiag
