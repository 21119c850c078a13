// The few functions of libcuda that PyTorch and NCCL call themselves: devices, contexts, and
// kernels compiled at run time. A context is its device's number plus one.
#include "core/graph.h"
#include "driver/api.h"

using namespace device;

namespace {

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

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_SUCCESS ? "CUDA_SUCCESS" : "CUDA_ERROR_ON_SIMULATED_DEVICE";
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

// The other optional features are absent.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call([&] {
    check_device(device);
    *value = attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? 1 : 0;
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return driver_call([&] { *uuid = {{static_cast<char>(pci_bus(physical_device(device)))}}; });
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

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call([&] { *device = current_device(); });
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
