// Three forked ranks that use NCCL without Python. The argument names the scenario. Tests find
// lines by the comments that end them.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace {

constexpr int world_size = 3;
ncclUniqueId world_id;
int rank;
float* data;
cudaStream_t stream;

void expect(bool holds, unsigned line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "rank %d failed at line %u\n", rank, line);
  _exit(1);
}

void ok(int result, unsigned line = __builtin_LINE()) { expect(result == 0, line); }

void use_device(int device) {
  ok(cudaSetDevice(device));
  ok(cudaMalloc(&data, 4096));
  ok(cudaStreamCreate(&stream));
}

ncclComm_t join() {
  use_device(rank);
  ncclComm_t world = nullptr;
  ok(ncclCommInitRank(&world, world_size, world_id, rank));
  return world;
}

void wait_until_ready(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  for (; state == ncclInProgress; usleep(1000)) ok(ncclCommGetAsyncError(communicator, &state));
  ok(state);
}

void sum(ncclComm_t communicator, std::size_t count) {
  const ncclResult_t result =
      ncclAllReduce(data, data, count, ncclFloat, ncclSum, communicator, stream);  // sum
  expect(result == ncclSuccess || result == ncclInProgress);
  if (result == ncclInProgress) wait_until_ready(communicator);
  ok(cudaStreamSynchronize(stream));
}

void collectives() {
  ncclComm_t world = join();
  float* out = data + 512;
  ok(ncclAllReduce(data, out, 1, ncclInt32, ncclMax, world, stream));
  ok(ncclAllReduce(data, out, 0, ncclFloat, ncclSum, world, stream));
  ok(ncclBroadcast(data, out, 2, ncclUint8, 1, world, stream));
  ok(ncclBcast(data, 3, ncclInt64, 2, world, stream));
  ok(ncclReduce(data, out, 4, ncclDouble, ncclProd, 1, world, stream));
  ok(ncclAllGather(data, out, 5, ncclFloat, world, stream));
  ok(ncclReduceScatter(data, out, 6, ncclFloat, ncclAvg, world, stream));
  ok(ncclAlltoAll(data, out, 7, ncclFloat, world, stream));
  ok(ncclGather(data, out, 8, ncclFloat, 2, world, stream));
  ok(ncclScatter(data, out, 9, ncclFloat, 2, world, stream));
  ok(cudaStreamSynchronize(stream));
  ok(ncclCommFinalize(world));
  ok(ncclCommDestroy(world));
}

void groups() {
  ncclComm_t world = join();
  ok(ncclGroupStart());
  for (int round = 0; round < 100; ++round) {
    ok(ncclGroupStart());
    ok(ncclSend(data, 1, ncclFloat, (rank + 1) % world_size, world, stream));
    ok(ncclRecv(data + 1 + round, 1, ncclFloat, (rank + 2) % world_size, world, stream));
    ok(ncclGroupEnd());
  }
  ok(ncclGroupEnd());
  ok(cudaStreamSynchronize(stream));
}

void refused() {
  ncclComm_t world = join();
  if (rank == 1) {
    expect(ncclBcast(data, 1, ncclFloat, 99, world, stream) == ncclInvalidArgument);
    ok(ncclGroupStart());
    ok(ncclAllReduce(data, data, 2, ncclFloat, ncclSum, world, stream));
    expect(ncclBcast(data, 3, ncclFloat, 99, world, stream) == ncclInvalidArgument);
    expect(ncclGroupEnd() == ncclInvalidArgument);
  }
  sum(world, 4);
}

// Rank 1 misses the first split and the shrink, and must still agree on the last split.
void family() {
  ncclComm_t world = join();
  ncclComm_t child = nullptr;
  ok(ncclCommSplit(world, rank == 1 ? NCCL_SPLIT_NOCOLOR : 0, -rank, &child, nullptr));
  if (rank != 1) sum(child, 1);
  for (int excluded = 1, round = 0; rank != excluded && round < 2; ++round) {
    ok(ncclCommShrink(world, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT));
    sum(child, 2 + round);
  }
  ok(ncclCommSplit(world, rank / 2, rank, &child, nullptr));
  sum(child, 4);
}

void non_blocking() {
  use_device(rank);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t world = nullptr;
  expect(ncclCommInitRankConfig(&world, world_size, world_id, rank, &config) == ncclInProgress);
  wait_until_ready(world);
  ncclComm_t children[2] = {};
  for (ncclComm_t& child : children) {
    ncclComm_t made = nullptr;
    ok(ncclCommSplit(world, 0, rank, &made, nullptr));
    wait_until_ready(world);
    child = std::exchange(made, nullptr);
  }
  sum(world, 1);
  sum(children[0], 2);
  sum(children[1], 3);
}

void init_all() {
  if (rank != 0) return;
  ncclComm_t ends[2] = {};
  ok(ncclCommInitAll(ends, 2, nullptr));
  ok(ncclGroupStart());
  for (int device = 0; device < 2; ++device) {
    use_device(device);
    ok(ncclAllReduce(data, data, 5, ncclFloat, ncclSum, ends[device], nullptr));
  }
  ok(ncclGroupEnd());
  ok(cudaDeviceSynchronize());
}

void abort_twice() {
  ncclComm_t world = join();
  sum(world, 1);
  if (rank == 0) ok(ncclAllReduce(data, data, 2, ncclFloat, ncclSum, world, stream));
  ok(ncclCommAbort(world));
  ok(ncclCommAbort(nullptr));
}

void graph() {
  ncclComm_t world = join();
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaEvent_t second_done = nullptr;
  ok(cudaEventCreate(&second_done));
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  ok(ncclAllReduce(data, data, 6, ncclFloat, ncclSum, world, stream));
  ok(cudaStreamEndCapture(stream, &captured));
  ok(cudaGraphInstantiate(&executable, captured, 0));
  ok(cudaGraphDestroy(captured));
  for (int launch = 1; launch <= 3; ++launch) {
    ok(cudaGraphLaunch(executable, stream));
    if (launch == 2) ok(cudaEventRecord(second_done, stream));
  }
  ok(cudaStreamWaitEvent(nullptr, second_done));
  ok(cudaEventSynchronize(second_done));
  ok(cudaEventQuery(second_done));
  ok(cudaGraphExecDestroy(executable));
  ok(ncclCommDestroy(world));
}

void hang() {
  ncclComm_t world = join();
  for (int step = 0; step < 5; ++step) {
    if (rank == 2 && step == 3) ok(ncclBcast(data, 8, ncclFloat, 0, world, stream));  // diverges
    sum(world, 8);
  }
}

constexpr std::pair<std::string_view, void (*)()> scenarios[] = {{"collectives", collectives},
                                                                 {"groups", groups},
                                                                 {"refused", refused},
                                                                 {"family", family},
                                                                 {"init-all", init_all},
                                                                 {"abort-twice", abort_twice},
                                                                 {"non-blocking", non_blocking},
                                                                 {"graph", graph},
                                                                 {"hang", hang}};

}  // namespace

int main(int count, char** arguments) {
  int ends[2];
  ok(pipe(ends));
  for (const auto& [name, run] : scenarios) {
    if (count != 2 || name != arguments[1]) continue;
    for (rank = 0; rank < world_size; ++rank) {
      if (fork() != 0) continue;
      expect(read(ends[0], &world_id, sizeof world_id) == sizeof world_id);
      run();
      return 0;
    }
  }
  // After the forks: this starts a thread, whose locks a child would inherit.
  ok(ncclGetUniqueId(&world_id));
  for (int copy = 0; copy < world_size; ++copy)
    expect(write(ends[1], &world_id, sizeof world_id) == sizeof world_id);
  int passed = 0;
  for (int status = 0; wait(&status) > 0;) passed += status == 0 ? 1 : 0;
  return passed == world_size ? 0 : 1;
}
