// Describes this process in a new ring, so that it can be placed in its job after its death.
#pragma once

#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

void write_identity(ring::File& file) noexcept;

// Launch scripts set RANK and its like late, so this is repeated whenever a store is made.
void write_environment(ring::File& file) noexcept;

}  // namespace ddpdiag::inject
