// An NCCL job that starts quickly. Each argument is one rank's script, a letter a step:
// `a` all-reduce, `b` a bigger one, `p` pause, `w` wait until the file "go" exists, `k` die of
// SIGKILL, `g` give the GPU work that lasts until "go" exists, `r` make the file "ready".
#include <fcntl.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <string_view>

namespace {

// So much more than the others give that NCCL hangs. A small difference only gives wrong data.
constexpr size_t big_count = 1 << 20;

void wait_for_go(void* /*unused*/) {
  while (access("go", F_OK) != 0) usleep(20'000);
}

bool take_step(char step, ncclComm_t comm, float* value) {
  if (step == 'k') raise(SIGKILL);
  if (step == 'p') return usleep(50'000) == 0;
  if (step == 'r') return close(creat("ready", 0666)) == 0;
  if (step == 'g') return cudaLaunchHostFunc(nullptr, wait_for_go, nullptr) == cudaSuccess;
  if (step == 'w') {
    wait_for_go(nullptr);
    return true;
  }
  const size_t count = step == 'b' ? big_count : 1;
  return ncclAllReduce(value, value, count, ncclFloat, ncclSum, comm, nullptr) == ncclSuccess &&
         cudaStreamSynchronize(nullptr) == cudaSuccess;
}

bool play(std::string_view script, const ncclUniqueId& id, int rank, int world_size) {
  float* value = nullptr;
  ncclComm_t comm = nullptr;
  bool ok = cudaSetDevice(rank) == cudaSuccess &&
            cudaMalloc(&value, big_count * sizeof *value) == cudaSuccess &&
            ncclCommInitRank(&comm, world_size, id, rank) == ncclSuccess;
  for (const char step : script) ok = ok && take_step(step, comm, value);
  return ok && ncclCommDestroy(comm) == ncclSuccess;
}

}  // namespace

int main(int argc, char** argv) {
  ncclUniqueId id;
  int ends[2];
  if (pipe(ends) != 0) return 1;
  std::set<pid_t> running;
  for (int rank = 0; rank < argc - 1; ++rank) {
    const pid_t child = fork();
    if (child == 0) {
      const bool has_id = read(ends[0], &id, sizeof id) == sizeof id;
      return has_id && play(argv[rank + 1], id, rank, argc - 1) ? 0 : 1;
    }
    running.insert(child);
  }
  // After the forks: this starts a thread, whose locks a child would inherit.
  if (ncclGetUniqueId(&id) != ncclSuccess) return 1;
  for (std::size_t copy = 0; copy < running.size(); ++copy) {
    if (write(ends[1], &id, sizeof id) != sizeof id) return 1;
  }
  int failures = 0;
  for (int status = 0; !running.empty();) {
    running.erase(wait(&status));
    if (status == 0 || failures++ > 0) continue;
    // As a launcher does: the others would wait for it for ever.
    for (const pid_t other : running) kill(other, SIGTERM);
  }
  return failures;
}
