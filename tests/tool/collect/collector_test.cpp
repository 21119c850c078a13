#include "tool/collect/collector.h"

#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <thread>

#include "tests/support/child.h"
#include "tool/collect/proc/process_tree.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

const Process* find(const Snapshot& snapshot, int pid) {
  for (const Process& process : snapshot.processes) {
    if (process.pid == pid) return &process;
  }
  return nullptr;
}

template <class Condition>
Process once(Collector& collector, int pid, Condition condition) {
  Process seen;
  wait_until([&] {
    const Snapshot snapshot = collector.take({.pids = {pid}});
    const Process* process = find(snapshot, pid);
    if (process != nullptr) seen = *process;
    return process != nullptr && condition(seen);
  });
  return seen;
}

SystemCall blocked_on(const Child& child, Resource resource) {
  Collector collector;
  SystemCall call;
  once(collector, child.pid(), [&](const Process& process) {
    call = process.threads.at(0).system_call.value_or(SystemCall{});
    return call.resource == resource;
  });
  return call;
}

struct Listener {
  Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};

  Listener() {
    socklen_t size = sizeof address;
    REQUIRE(bind(socket.get(), generic(), size) == 0);
    REQUIRE(listen(socket.get(), 1) == 0);
    getsockname(socket.get(), generic(), &size);
  }
  sockaddr* generic() { return reinterpret_cast<sockaddr*>(&address); }
  [[nodiscard]] int port() const { return ntohs(address.sin_port); }
};

void exec_sleep(std::vector<std::string> variables) {
  std::vector<char*> environment;
  environment.reserve(variables.size() + 1);
  for (std::string& variable : variables) environment.push_back(variable.data());
  environment.push_back(nullptr);
  execle("/bin/sleep", "sleep", "1000", nullptr, environment.data());
}

void read_a_byte(int fd) {
  char byte = 0;
  _exit(static_cast<int>(read(fd, &byte, 1)));
}

}  // namespace

TEST_CASE("a forked child is told from one that called exec, and secrets stay out") {
  const Seconds before = monotonic_now();
  const Child forked{sleep_for_ever};
  const Child execed{[] { exec_sleep({"RANK=3", "HF_TOKEN=secret", "NCCL_AUTH_KEY=secret"}); }};
  Collector collector;

  const Process first = once(collector, forked.pid(), [](const Process&) { return true; });
  const Process second = once(collector, execed.pid(), [](const Process& process) {
    return !process.forked && !process.environment.empty();
  });

  CHECK(first.forked);
  CHECK(first.parent_pid == getpid());
  CHECK_FALSE(first.orphan);
  CHECK(first.started_at > before - 1);
  CHECK(first.started_at < monotonic_now() + 1);
  CHECK(second.environment == std::map<std::string, std::string>{{"RANK", "3"}});
}

TEST_CASE("a stopped process is stopped, and a zombie is gone with its signal") {
  Child child{sleep_for_ever};
  Collector collector;
  kill(child.pid(), SIGSTOP);
  once(collector, child.pid(), [](const Process& seen) { return seen.state == RunState::stopped; });

  kill(child.pid(), SIGKILL);
  const auto gone = [](const Process& seen) { return seen.state == RunState::gone; };
  CHECK(once(collector, child.pid(), gone).ending.value_or(Ending{}).signal == SIGKILL);

  child.reap();
  const Process reaped = once(collector, child.pid(), gone);
  CHECK(reaped.ending.value_or(Ending{}).signal == SIGKILL);
  CHECK_FALSE(reaped.command.empty());
}

TEST_CASE("a spinning thread has a share of a core and no system call") {
  const Child child{[] {
    for (volatile bool spin = true; spin;) {
    }
  }};
  Collector collector;
  const Process process = once(collector, child.pid(), [](const Process& seen) {
    return seen.threads.at(0).cpu_share.value_or(0) > 0 &&
           seen.threads.at(0).state == RunState::running;
  });
  CHECK_FALSE(process.threads[0].system_call.has_value());
}

TEST_CASE("opening a FIFO names its path") {
  const WorkFolder folder;
  REQUIRE(mkfifo((folder / "shard").c_str(), 0600) == 0);
  const Child child{[&] {
    if (chdir(folder.path().c_str()) == 0) _exit(open("shard", O_RDONLY));
  }};
  // A sample reads the folder before the system call, and must not straddle the chdir.
  Collector collector;
  once(collector, child.pid(),
       [&](const Process& seen) { return seen.directory == folder.path(); });
  CHECK(blocked_on(child, Resource::file).target == folder / "shard");
}

TEST_CASE("a read of a pipe names stdin and the process at the other end") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const Descriptor reading{ends[0]};
  const Descriptor writing{ends[1]};
  const Child child{[&] { read_a_byte(dup2(reading.get(), 0)); }};

  const SystemCall call = blocked_on(child, Resource::pipe);

  CHECK(call.target == "stdin");
  CHECK(call.holders == std::vector{getpid()});
  CHECK_FALSE(call.timed);
}

TEST_CASE("a read of a terminal is told from a pipe") {
  const Descriptor terminal{posix_openpt(O_RDWR | O_NOCTTY)};
  REQUIRE(unlockpt(terminal.get()) == 0);
  const Child child{[&] { read_a_byte(dup2(open(ptsname(terminal.get()), O_RDONLY), 0)); }};
  CHECK(blocked_on(child, Resource::terminal).target == "stdin");
}

TEST_CASE("the holder of a file lock is named, and joins the snapshot") {
  const WorkFolder folder;
  const std::string path = folder / "lock";
  int (*lock)(int) = nullptr;
  SUBCASE("flock") {
    lock = [](int fd) { return flock(fd, LOCK_EX); };
  }
  SUBCASE("POSIX") {
    lock = [](int fd) { return lockf(fd, F_LOCK, 0); };
  }
  const auto lock_and_sleep = [&] {
    if (lock(open(path.c_str(), O_RDWR | O_CREAT, 0600)) == 0) sleep_for_ever();
  };
  const Child holder{lock_and_sleep};
  blocked_on(holder, Resource::timer);
  const Child waiter{lock_and_sleep};

  const SystemCall call = blocked_on(waiter, Resource::file_lock);

  CHECK(call.target == path);
  CHECK(call.holders == std::vector{holder.pid()});
  CHECK(find(Collector{}.take({.pids = {waiter.pid()}}), holder.pid()) != nullptr);
}

TEST_CASE("a wait for a child names the child") {
  const Child parent{[] { Child{sleep_for_ever}.reap(); }};
  const SystemCall call = blocked_on(parent, Resource::child);
  CHECK(call.holders.size() == 1);
  CHECK(call.holders == descendants_of(parent.pid()));
}

TEST_CASE("a lock in shared memory is told from one that only the process can release") {
  for (const bool shared : {false, true}) {
    const Child child{[&] {
      auto* lock = static_cast<sem_t*>(
          mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
      sem_init(lock, shared ? 1 : 0, 0);
      sem_wait(lock);
    }};
    CHECK_FALSE(blocked_on(child, shared ? Resource::shared_lock : Resource::private_lock).timed);
  }
  const Child joiner{[] { std::thread{sleep_for_ever}.join(); }};
  CHECK(blocked_on(joiner, Resource::private_lock).name == "futex");
}

TEST_CASE("a timed poll of a socket names its peer, and the socket is listed") {
  Listener server;
  const Child child{[&] {
    pollfd entry{socket(AF_INET, SOCK_STREAM, 0), POLLIN};
    if (connect(entry.fd, server.generic(), sizeof server.address) == 0) poll(&entry, 1, 1 << 30);
  }};
  Collector collector;

  const Process process = once(collector, child.pid(), [](const Process& seen) {
    return seen.threads.at(0).system_call.value_or(SystemCall{}).timed;
  });

  CHECK(process.threads[0].system_call.value_or(SystemCall{}).target ==
        "127.0.0.1:" + std::to_string(server.port()));
  CHECK(std::any_of(process.sockets.begin(), process.sockets.end(),
                    [&](const Socket& socket) { return socket.peer_port == server.port(); }));
}

TEST_CASE("the process that holds the master's port joins the snapshot") {
  const Listener server;
  const Child rank{[&] {
    exec_sleep({"MASTER_ADDR=localhost", "MASTER_PORT=" + std::to_string(server.port())});
  }};
  Collector collector;
  once(collector, rank.pid(), [](const Process& seen) {
    return !seen.forked && seen.threads.at(0).system_call.value_or(SystemCall{}).timed;
  });

  const Snapshot snapshot = collector.take({.pids = {rank.pid()}});

  CHECK(find(snapshot, getpid()) != nullptr);
  CHECK(snapshot.addresses.contains("localhost"));
}
