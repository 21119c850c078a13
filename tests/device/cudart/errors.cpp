// The runtime's last error, and the texts of the errors that the stand-ins return.
#include <algorithm>
#include <array>
#include <utility>

#include "cudart/api.h"

namespace {

struct Description {
  cudaError_t code;
  const char* name;
  const char* text;
};

#define DESCRIBE(code, text) \
  Description { code, #code, text }

constexpr std::array kDescriptions{
    DESCRIBE(cudaSuccess, "no error"),
    DESCRIBE(cudaErrorInvalidValue, "invalid argument"),
    DESCRIBE(cudaErrorMemoryAllocation, "out of memory"),
    DESCRIBE(cudaErrorInitializationError, "initialization error"),
    DESCRIBE(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    DESCRIBE(cudaErrorInvalidDevice, "invalid device ordinal"),
    DESCRIBE(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    DESCRIBE(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
    DESCRIBE(cudaErrorNotReady, "device not ready"),
    DESCRIBE(cudaErrorHostMemoryAlreadyRegistered, "memory range is already mapped"),
    DESCRIBE(cudaErrorNotSupported, "operation not supported"),
    DESCRIBE(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    DESCRIBE(cudaErrorStreamCaptureInvalidated, "a previous error invalidated the capture"),
    DESCRIBE(cudaErrorStreamCaptureMerge, "operation would merge separate captures"),
    DESCRIBE(cudaErrorStreamCaptureUnmatched, "capture was not ended in the stream where it began"),
    DESCRIBE(cudaErrorStreamCaptureIsolation, "dependency created on uncaptured work"),
    DESCRIBE(cudaErrorStreamCaptureImplicit, "the legacy stream would depend on a capture"),
    DESCRIBE(cudaErrorCapturedEvent, "the event was last recorded in a capturing stream"),
};

Description describe(cudaError_t code) {
  const auto* found = std::find_if(kDescriptions.begin(), kDescriptions.end(),
                                   [&](const Description& entry) { return entry.code == code; });
  if (found != kDescriptions.end()) return *found;
  return {code, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

cudaError_t& device::last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t cudaGetLastError() { return std::exchange(device::last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return device::last_error(); }
const char* cudaGetErrorName(cudaError_t error) { return describe(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return describe(error).text; }
