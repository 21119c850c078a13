// An NCCL whose answer says which one it is.
#include <nccl.h>

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int /*nranks*/, ncclUniqueId /*commId*/,
                              int /*rank*/) {
  static int communicator;
  *comm = reinterpret_cast<ncclComm_t>(&communicator);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* /*sendbuff*/, void* recvbuff, size_t /*count*/,
                           ncclDataType_t /*datatype*/, ncclRedOp_t /*op*/, ncclComm_t /*comm*/,
                           cudaStream_t /*stream*/) {
  *static_cast<int*>(recvbuff) = MAJOR;
  return ncclSuccess;
}
