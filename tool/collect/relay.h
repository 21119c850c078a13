// Lets a denied `attach` ask the job's `run` for a snapshot. Yama allows `run`, as their ancestor,
// to read the job's processes. They talk through two files in the ring folder, which only its
// owner can enter.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// For `run`'s loop: answers a request if there is one, else costs one system call. `take` should
// include native stacks.
void serve_snapshot_requests(const std::string& ring_folder, const std::function<Snapshot()>& take);

// A snapshot taken after this call began. Nothing if no `run` takes the request within `patience`.
std::optional<Snapshot> request_snapshot(const std::string& ring_folder, Seconds patience);

}  // namespace ddpdiag
