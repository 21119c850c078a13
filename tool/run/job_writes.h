// Which of the command's processes are writing files that a kill would cut short.
#pragma once

#include <functional>

#include "tool/collect/file_writes.h"
#include "tool/run/diagnosed_snapshots.h"

namespace ddpdiag {

class JobWrites {
 public:
  explicit JobWrites(std::function<std::vector<int>()> processes)
      : processes_{std::move(processes)} {}

  // To be called a few times a second, so that a writer is known when it is between two files.
  void tick();
  std::vector<FileWrite> look(const std::vector<int>& pids);

 private:
  void follow(const std::vector<int>& pids);

  std::function<std::vector<int>()> processes_;
  std::map<int, FileWrites> by_pid_;
  Seconds glanced_at_ = 0;
};

enum class KillScope : std::uint8_t { command, ranks };

// Those on all hosts of the job on top, each as "process 42 to write /data/last.pt".
std::vector<std::string> writes_at_risk(const DiagnosedSnapshots& seen, KillScope scope);

}  // namespace ddpdiag
