// NCCL's functions that need no communicator: its version, errors and allocator.
#include <atomic>

#include "core/memory.h"
#include "nccl/failure.h"

using namespace device;
using namespace device::nccl;

namespace {

std::atomic<const char*> last_reason{""};

}  // namespace

void device::nccl::set_last_reason(const char* reason) { last_reason = reason; }

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_reason; }

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "unhandled cuda error";
    case ncclSystemError:
      return "unhandled system error";
    case ncclInternalError:
      return "internal error";
    case ncclInvalidArgument:
      return "invalid argument";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    case ncclInProgress:
      return "NCCL operation in progress";
    default:
      return "unknown result code";
  }
}

ncclResult_t ncclGetVersion(int* version) {
  return host_call([&] { required(version) = NCCL_VERSION_CODE; });
}

ncclResult_t ncclMemAlloc(void** address, size_t size) {
  return device_call([&] { required(address) = allocate(Allocation::Kind::device, size); });
}

ncclResult_t ncclMemFree(void* address) {
  return device_call([&] { release(Allocation::Kind::device, address); });
}
