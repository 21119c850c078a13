// What every function of the CUDA driver's stand-in goes through.
#pragma once

#include <cuda.h>

#include "core/process.h"

namespace device {

// The driver and the runtime give their common errors the same numbers.
template <typename Body>
CUresult driver_call(Body body, const char* function = __builtin_FUNCTION()) {
  trace(function);
  try {
    initialize();
    body();
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    return static_cast<CUresult>(error.code);
  }
}

}  // namespace device
