// Follows a rank's wait through its threads, DataLoader workers, subprocesses and locks to its end.
#pragma once

#include "analyzers/job/job.h"

namespace ddpdiag {

struct Link {
  const Process* process = nullptr;
  const Thread* thread = nullptr;  // Null if the process could not be read.
  std::string role;  // "DataLoader worker 4242", "process 4243 (gzip)"; empty for the rank.

  // Without the frames that a forked process inherited from its parent.
  [[nodiscard]] Stack own_stack() const;
};

// The rank first, then whatever each waits for. The last one waits for no process that was seen.
std::vector<Link> follow_wait_chain(const Member& member);

// What the thread is doing, after "is": "opening /data/shard-21.bin", "waiting for a lock".
std::string describe_wait_chain(const Snapshot& snapshot, const Link& link);

// The same for a link that waits for the next: "writing to a full pipe, whose other end is process
// 7".
std::string describe_wait_for(const Link& link, const Link& next);

}  // namespace ddpdiag
