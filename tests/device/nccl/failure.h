// How errors travel inside NCCL's stand-in.
#pragma once

#include <nccl.h>

#include "core/process.h"

namespace device::nccl {

struct Failure {
  ncclResult_t code;
  const char* reason;
};

inline void expect(bool condition, ncclResult_t code, const char* reason) {
  if (!condition) throw Failure{code, reason};
}

template <typename T>
T& required(T* argument) {
  expect(argument != nullptr, ncclInvalidArgument, "an argument is null");
  return *argument;
}

// What ncclGetLastError returns.
void set_last_reason(const char* reason);

// Runs the body and returns what became of it.
template <typename Body>
ncclResult_t outcome_of(Body&& body) {
  try {
    body();
    return ncclSuccess;
  } catch (const Failure& failure) {
    set_last_reason(failure.reason);
    return failure.code;
  } catch (const Error&) {
    set_last_reason("a CUDA call failed");
    return ncclUnhandledCudaError;
  }
}

// The body of an exported function that does not touch the device.
template <typename Body>
ncclResult_t host_call(Body body, const char* function = __builtin_FUNCTION()) {
  trace(function);
  return outcome_of(body);
}

// The body of one that does, and so fails in a forked child.
template <typename Body>
ncclResult_t device_call(Body body, const char* function = __builtin_FUNCTION()) {
  trace(function);
  return outcome_of([&] {
    initialize();
    body();
  });
}

}  // namespace device::nccl
