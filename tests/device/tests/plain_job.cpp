// Three processes sum a few megabytes. This is linked with NVIDIA's libraries, so it also shows
// that on-device takes their place.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

namespace {

constexpr int kRanks = 3;
constexpr size_t kCount = size_t{1} << 20;
constexpr size_t kBytes = kCount * sizeof(float);

bool run_rank(const ncclUniqueId& id, int rank) {
  std::vector<float> values(kCount, static_cast<float>(rank + 1));
  float* memory = nullptr;
  ncclComm_t comm = nullptr;
  return cudaSetDevice(rank) == cudaSuccess && cudaMalloc(&memory, kBytes) == cudaSuccess &&
         ncclCommInitRank(&comm, kRanks, id, rank) == ncclSuccess &&
         cudaMemcpy(memory, values.data(), kBytes, cudaMemcpyHostToDevice) == cudaSuccess &&
         ncclAllReduce(memory, memory, kCount, ncclFloat, ncclSum, comm, nullptr) == ncclSuccess &&
         cudaMemcpy(values.data(), memory, kBytes, cudaMemcpyDeviceToHost) == cudaSuccess &&
         ncclCommDestroy(comm) == ncclSuccess && values == std::vector<float>(kCount, 6);
}

}  // namespace

int main() {
  ncclUniqueId id;
  if (ncclGetUniqueId(&id) != ncclSuccess) return 1;
  for (int rank = 0; rank < kRanks; ++rank) {
    if (fork() == 0) return run_rank(id, rank) ? 0 : 1;
  }
  int passed = 0;
  for (int status = 0; wait(&status) > 0;) passed += status == 0 ? 1 : 0;
  return passed == kRanks ? 0 : 1;
}
