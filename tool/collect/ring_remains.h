// Rings whose processes cannot be seen: they were copied here, or the whole job was killed.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tool/collect/ring/ring_reader.h"

namespace ddpdiag {

// It died of SIGKILL, or nobody saw of what, and neither its job nor the OOM killer is seen behind
// it.
bool was_killed_from_outside(const Snapshot& snapshot, const Process& process);

// When that befell all of a job's ranks, as it does from a scheduler, their deaths explain nothing.
// If some were waiting, `snapshot` becomes the moment before.
void rewind_to_before_kill(Snapshot& snapshot, const std::vector<const Process*>& job);

class CopiedRings {
 public:
  // Throws Error.
  void add(const std::string& name, std::string_view bytes);
  // One for each host, as far as folders and torchrun's variables tell hosts apart.
  std::vector<Snapshot> take();

 private:
  std::map<std::string, std::vector<RecordedProcess>> by_host_;
  std::vector<std::string> losses_;  // A gap for each ring that is damaged.
};

}  // namespace ddpdiag
