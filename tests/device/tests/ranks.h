// Runs a test's body in one process for each rank, on NVIDIA's NCCL. A body must use REQUIRE,
// because only an exception takes a failure back to the test's own process.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <set>

#include "tests/support.h"

struct SharedByRanks {
  pthread_barrier_t barrier;
  ncclUniqueId id;
};

struct RankProcess {
  int rank;
  int size;
  SharedByRanks& shared;
  cudaStream_t stream = nullptr;
  ncclComm_t comm = nullptr;

  // A barrier that does not go through NCCL.
  void meet() const { pthread_barrier_wait(&shared.barrier); }

  void prepare(int device) {
    CUDA_OK(cudaSetDevice(device));
    stream = new_stream();
    if (rank == 0) NCCL_OK(ncclGetUniqueId(&shared.id));
    meet();
  }

  void join() {
    prepare(rank);
    NCCL_OK(ncclCommInitRank(&comm, size, shared.id, rank));
  }

  void finish() const { CUDA_OK(cudaStreamSynchronize(stream)); }

  // Starts a sum of every rank's number plus one, and returns where it will be.
  int* start_sum() const {
    int* value = on_device({rank + 1});
    NCCL_OK(ncclAllReduce(value, value, 1, ncclInt, ncclSum, comm, stream));
    return value;
  }

  [[nodiscard]] int sum() const {
    const int* value = start_sum();
    finish();
    return *value;
  }

  [[nodiscard]] ncclResult_t state() const {
    ncclResult_t state = ncclInternalError;
    NCCL_OK(ncclCommGetAsyncError(comm, &state));
    return state;
  }
};

using RankBody = std::function<void(RankProcess&)>;

[[noreturn]] inline void become_rank(RankProcess process, const RankBody& body) {
  constexpr unsigned kPatienceSeconds = 200;  // only ends a test that is already broken
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(kPatienceSeconds);
  try {
    body(process);
    process.meet();  // a rank that left early would be a fault to the others
  } catch (...) {
    std::cout.flush();
    _exit(1);
  }
  _exit(0);
}

inline void on_ranks(int size, const RankBody& body) {
  auto* shared = static_cast<SharedByRanks*>(mmap(
      nullptr, sizeof(SharedByRanks), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &attributes, static_cast<unsigned>(size));

  std::cout.flush();
  std::set<pid_t> running;
  for (int rank = 0; rank < size; ++rank) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) become_rank({rank, size, *shared}, body);
    running.insert(child);
  }
  for (int status = 0; !running.empty();) {
    running.erase(wait(&status));
    CHECK(status == 0);
    if (status == 0) continue;
    for (const pid_t other : running) kill(other, SIGKILL);
  }
  munmap(shared, sizeof *shared);
}
