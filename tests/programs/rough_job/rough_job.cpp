// An NCCL program that does, between and during its calls, what its argument names. It prints a
// number that depends on every call and on every child's exit status.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "tests/programs/null_backends/null_backends.h"

namespace {

constexpr int thread_count = 8;
std::atomic<std::uint64_t> result;
std::atomic<int> busy_threads;

ncclComm_t new_communicator() {
  ncclComm_t comm = nullptr;
  ncclCommInitRank(&comm, 1, {}, 0);
  return comm;
}

std::uint64_t train(ncclComm_t comm, int steps) {
  std::uint64_t weight = 1;
  for (int step = 0; step < steps; ++step) {
    const std::uint64_t next = weight * 31 + step;
    if (ncclAllReduce(&next, &weight, 1, ncclUint64, ncclSum, comm, nullptr) != ncclSuccess)
      abort();
  }
  return weight;
}

void fork_from_many_threads(ncclComm_t comm) {
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int index = 0; index < thread_count; ++index) {
    threads.emplace_back([=] {
      for (int round = 0; round < 20; ++round) {
        const pid_t child = fork();
        if (child == 0) _exit(static_cast<int>(train(new_communicator(), 10) % 100));
        result += train(comm, 2000);
        int status = 0;
        waitpid(child, &status, 0);
        result += status;
      }
    });
  }
}

// Their numbers then go to files of the program's own, which nobody else may write to.
void close_all_descriptors(ncclComm_t comm) {
  for (int fd = 3; fd < 1024; ++fd) close(fd);
  for (int fd = 3; fd < 64; ++fd) result += open("own-file", O_RDWR | O_CREAT, 0600);
  result += train(comm, 1000) + train(new_communicator(), 1000);
  struct stat status {};
  for (int fd = 3; fd < 64; ++fd) result += fstat(fd, &status) + status.st_size;
}

void leave_threads_in_hooks(ncclComm_t comm) {
  for (int index = 0; index < thread_count; ++index) {
    std::thread{[=] {
      for (++busy_threads;;) train(comm, 1000);
    }}.detach();
  }
  while (busy_threads < thread_count) std::this_thread::yield();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view action = argv[1];
  ncclComm_t comm = new_communicator();
  result = train(comm, 1000);
  if (action == "fork") fork_from_many_threads(comm);
  if (action == "close") close_all_descriptors(comm);
  if (action == "exit" || action == "exec") leave_threads_in_hooks(comm);
  std::printf("%" PRIu64 "\n", result.load());
  std::fflush(stdout);
  const char* again[] = {argv[0], "exit", nullptr};
  return action == "exec" ? execv(argv[0], const_cast<char**>(again)) : 0;
}
