// NCCL's sends and receives.
#pragma once

#include <vector>

#include "core/stream.h"
#include "nccl/connection.h"

namespace device::nccl {

// This channel's share of a batch of transfers. The tasks must all run at the same time.
std::vector<Task> transfer_tasks(const Channel& channel, const std::vector<ncclDevWorkP2p>& works);

}  // namespace device::nccl
