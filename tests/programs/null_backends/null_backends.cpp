#include "tests/programs/null_backends/null_backends.h"

#include <cstring>

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int /*nranks*/, ncclUniqueId /*commId*/,
                              int /*rank*/) {
  *comm = reinterpret_cast<ncclComm_t>(new char);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete reinterpret_cast<char*>(comm);
  return ncclSuccess;
}

// Only the first eight bytes.
ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t /*count*/,
                           ncclDataType_t /*datatype*/, ncclRedOp_t /*op*/, ncclComm_t /*comm*/,
                           cudaStream_t /*stream*/) {
  std::memcpy(recvbuff, sendbuff, sizeof(std::uint64_t));
  return ncclSuccess;
}

namespace null_gloo {

void construct(void* /*group*/, void* /*store*/, int /*rank*/, int /*size*/, void* /*options*/) {}
void destroy(void* /*group*/) {}
void enqueue(void* /*group*/, WorkPointer& /*work*/) {}
void finish(void* /*work*/) {}

WorkPointer all_reduce(void* group, std::vector<at::Tensor>& /*tensors*/,
                       const c10d::AllreduceOptions& /*options*/) {
  static ddpdiag::inject::WorkHandle handle{&handle};
  auto& work = static_cast<WorkPointer&>(handle);
  enqueue(group, work);
  return work;
}

// As in most real calls, the work ends while it is waited for.
bool wait(void* work, std::int64_t /*milliseconds*/) {
  finish(work);
  return true;
}

}  // namespace null_gloo
