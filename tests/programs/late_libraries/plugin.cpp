// Calls the runtime and the NCCL that it was linked with, and returns their answers.
#include <nccl.h>

extern "C" int ask_runtime() {
  int answer = 0;
  cudaGetDevice(&answer);
  return answer;
}

// Makes a communicator if it is given none.
extern "C" int ask_nccl(ncclComm_t communicator) {
  if (communicator == nullptr) ncclCommInitRank(&communicator, 1, {{MAJOR}}, 0);
  int answer = 0;
  ncclAllReduce(&answer, &answer, 1, ncclInt32, ncclSum, communicator, nullptr);
  return answer;
}
