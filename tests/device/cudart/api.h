// What every function of the CUDA runtime's stand-in goes through.
#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

#include "core/event.h"
#include "core/process.h"

namespace device {

// What cudaGetLastError returns on this thread.
cudaError_t& last_error();

// Runs the body of an exported function, which throws an Error to fail.
template <typename Body>
cudaError_t runtime_call(Body body, const char* function = __builtin_FUNCTION()) {
  trace(function);
  try {
    initialize();
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return cudaSuccess;
    } else {
      return body();  // a query's "not ready", which is no error
    }
  } catch (const Error& error) {
    return last_error() = error.code;
  }
}

template <typename T>
T& required(T* argument) {
  require(argument != nullptr, cudaErrorInvalidValue);
  return *argument;
}

inline const std::shared_ptr<Event>& event_of(cudaEvent_t handle) {
  require(handle != nullptr, cudaErrorInvalidResourceHandle);
  return handle->event;
}

}  // namespace device
