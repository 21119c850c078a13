// Hardware faults that a test asks for through SIMULATED_DEVICE_FAULT.
#pragma once

#include <cstdint>
#include <span>

#include "nccl/operation.h"

namespace device::nccl {

enum class Fault { none, stall, remote_error };

// What becomes of a launch that has `earlier` ones before it on its communicator. The variable is
// read each time, so a program can set it at the step where things should go wrong.
Fault fault_for(std::span<const Operation> operations, int rank, int size, uint64_t earlier);

}  // namespace device::nccl
