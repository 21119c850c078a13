// The few functions of libcuda that PyTorch calls itself: contexts, and kernels compiled at run
// time. A context is its device's number plus one.
#include <cuda.h>

#include "core/graph.h"
#include "core/process.h"

using namespace device;

namespace {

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

template <typename Handle>
Handle handle_numbered(int number) {
  return reinterpret_cast<Handle>(intptr_t{number} + 1);
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) {
  return driver_call([] {});
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_SUCCESS ? "no error" : "error on the simulated device";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call([&] { *count = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call([&] {
    check_device(ordinal);
    *device = ordinal;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver_call([&] {
    *flags = 0;
    *active = has_context(device) ? 1 : 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call([&] {
    create_context(device);
    *context = handle_numbered<CUcontext>(device);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return driver_call([&] {
    const int device = current_device();
    *context = has_context(device) ? handle_numbered<CUcontext>(device) : nullptr;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driver_call([&] {
    if (context == nullptr) return;
    choose_device(static_cast<int>(reinterpret_cast<intptr_t>(context) - 1));
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return driver_call([&] { *module = handle_numbered<CUmodule>(0); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* /*name*/) {
  return driver_call([&] { *function = handle_numbered<CUfunction>(0); });
}

CUresult cuLaunchKernel(CUfunction /*function*/, unsigned /*grid_x*/, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared*/, CUstream stream,
                        void** /*arguments*/, void** /*extra*/) {
  return driver_call([&] { issue_task(*Stream::from_handle(stream), {}); });
}
