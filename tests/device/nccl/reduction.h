// NCCL's data types and the arithmetic on them.
#pragma once

#include <nccl.h>

#include <span>

#include "nccl/links.h"

namespace device::nccl {

size_t size_of(ncclDataType_t type);

// Combines equally long arrays in the order given, so that every rank gets the same bits.
void reduce(std::span<const Bytes> parts, ncclDataType_t type, ncclRedOp_t reduction, void* output);

}  // namespace device::nccl
