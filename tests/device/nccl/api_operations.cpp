// NCCL's collectives, sends, receives and groups.
#include "nccl/group.h"

using namespace device;
using namespace device::nccl;

namespace {

void check_arguments(const Operation& op, const Communicator& comm) {
  expect(op.root >= 0 && op.root < comm.size(), ncclInvalidArgument, "invalid root or peer");
  expect(op.type >= 0 && op.type < ncclNumTypes, ncclInvalidArgument, "invalid type");
  expect(op.reduction >= 0 && op.reduction < ncclNumOps, ncclInvalidArgument,
         "invalid reduction operation");
  const bool float8 = op.type == ncclFloat8e4m3 || op.type == ncclFloat8e5m2;
  expect(!(float8 && op.reduces()), ncclInvalidArgument, "FP8 reductions need an sm_90 device");
}

// A default stream is that of the communicator's device, whichever device the caller has chosen.
std::shared_ptr<Stream> stream_on(int device, cudaStream_t handle) {
  const int chosen = current_device();
  if (chosen == device) return Stream::from_handle(handle);
  choose_device(device);
  auto stream = Stream::from_handle(handle);
  choose_device(chosen);
  return stream;
}

ncclResult_t submit(const Operation& op, ncclComm_t handle, cudaStream_t stream,
                    const char* function = __builtin_FUNCTION()) {
  return grouped_call(
      [&](Group& group) {
        const auto comm = Communicator::from_handle(handle);
        expect(!comm->revoked, ncclInvalidUsage, "the communicator was revoked");
        try {
          comm->ensure_ready();
          check_arguments(op, *comm);
        } catch (const Failure& failure) {
          if (!comm->blocking()) comm->set_state(failure.code);
          throw;
        }
        if (op.count == 0 && !op.point_to_point()) return;
        const auto target = stream_on(comm->device(), stream);
        // A collective of one rank is a copy, which NCCL starts at once even inside a group.
        if (comm->size() == 1 && !op.point_to_point()) return comm->launch(*target, {op});
        group.add_operation(comm, op, target);
      },
      function);
}

}  // namespace

ncclResult_t ncclGroupStart() {
  trace(__func__);
  Group::of_this_thread().start();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  trace(__func__);
  return Group::of_this_thread().end();
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return submit({Kind::send, input, nullptr, count, type, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return submit({Kind::receive, nullptr, output, count, type, peer}, comm, stream);
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return submit({Kind::broadcast, buffer, buffer, count, type, root}, comm, stream);
}

// Defines a collective and its *Config twin, whose settings only tune performance. The macro's
// further arguments are the parameters between the type and the communicator.
#define COLLECTIVE(name, kind, root, reduction, ...)                                            \
  ncclResult_t name(const void* input, void* output, size_t count, ncclDataType_t type,         \
                    __VA_ARGS__ __VA_OPT__(, ) ncclComm_t comm, cudaStream_t stream) {          \
    return submit({Kind::kind, input, output, count, type, root, reduction}, comm, stream);     \
  }                                                                                             \
  ncclResult_t name##Config(const void* input, void* output, size_t count, ncclDataType_t type, \
                            __VA_ARGS__ __VA_OPT__(, ) ncclComm_t comm, cudaStream_t stream,    \
                            const ncclCollConfig_t*) {                                          \
    return submit({Kind::kind, input, output, count, type, root, reduction}, comm, stream);     \
  }

COLLECTIVE(ncclAllReduce, all_reduce, 0, op, ncclRedOp_t op)
COLLECTIVE(ncclReduceScatter, reduce_scatter, 0, op, ncclRedOp_t op)
COLLECTIVE(ncclReduce, reduce, root, op, ncclRedOp_t op, int root)
COLLECTIVE(ncclBroadcast, broadcast, root, ncclSum, int root)
COLLECTIVE(ncclGather, gather, root, ncclSum, int root)
COLLECTIVE(ncclScatter, scatter, root, ncclSum, int root)
COLLECTIVE(ncclAllGather, all_gather, 0, ncclSum)
COLLECTIVE(ncclAlltoAll, all_to_all, 0, ncclSum)
