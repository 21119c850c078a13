// Reads NCCL's communicators: who they are, what was launched, and what waits to be.
#pragma once

#include "tool/collect/nccl/nccl_memory.h"

namespace ddpdiag {

// The communicators in NCCL's table. They enter it once all of their ranks have come.
std::vector<Address> listed_communicators(const TargetMemory& memory,
                                          const NcclVariables& variables);

// Without its links. Throws BadMemory if there is no communicator at that address.
NcclEnd read_nccl_end(const NcclMemory& nccl, Address comm);

// Throws BadMemory where NCCL has no such counters, or they are turned off.
KernelProgress read_kernel_progress(const NcclMemory& nccl, Address comm);

}  // namespace ddpdiag
