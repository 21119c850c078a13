// NCCL's five collectives, on its Ring algorithm.
#pragma once

#include "nccl/connection.h"

namespace device::nccl {

// Does this channel's share of one collective. `kernel_id` says which, and on what data type.
void run_collective(const Channel& channel, unsigned kernel_id, const ncclDevWorkColl& work);

}  // namespace device::nccl
