#include "tool/collect/native/native_reader.h"

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <link.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "tests/support/child.h"
#include "tool/collect/collector.h"
#include "tool/collect/native/merge.h"
#include "tool/collect/native/thread_image.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/system/file.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

// A counter that a forked child shares with the test.
std::atomic<int>& shared_counter() {
  return *static_cast<std::atomic<int>*>(
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

[[gnu::noinline]] void spin_here(std::atomic<int>& counter) {
  for (;;) ++counter;
}

[[gnu::noinline]] void sleep_here() {
  for (;;) sleep(1000);
}

RunState state_of(int pid) { return read_process_stat(pid).value_or(TaskStat{}).state; }

bool is_traced(int pid) {
  return value_after(read_or_empty(proc_path(pid, "status")), "TracerPid:") != "0";
}

Process with_native_stacks(int pid) {
  static Collector collector;
  return collector.take({.pids = {pid}, .native_stacks = true}).processes.at(0);
}

bool has_function(const Process& process, std::string_view name) {
  const Stack& stack = process.threads.at(0).native;
  return std::any_of(stack.begin(), stack.end(),
                     [&](const Frame& frame) { return frame.function.ends_with(name); });
}

}  // namespace

TEST_CASE("the native stack of a sleeping or a running thread reaches main") {
  std::atomic<int>& counter = shared_counter();
  const Child sleeper{sleep_here};
  const Child spinner{[&] { spin_here(counter); }};
  wait_until([&] { return counter != 0 && state_of(sleeper.pid()) == RunState::sleeping; });

  const Process asleep = with_native_stacks(sleeper.pid());
  CHECK(has_function(asleep, "::sleep_here"));
  CHECK(has_function(asleep, "main"));
  if constexpr (can_stop_running_threads) {
    wait_until([&] { return has_function(with_native_stacks(spinner.pid()), "::spin_here"); });
  } else {
    CHECK_FALSE(can_stop_unnoticed(spinner.pid(), {.tid = spinner.pid()}));
  }
}

TEST_CASE("a native stack is joined only to the Python stack of its own moment") {
  const Child sleeper{sleep_here};
  wait_until([&] { return state_of(sleeper.pid()) == RunState::sleeping; });
  Process process = with_native_stacks(sleeper.pid());
  Thread& thread = process.threads.at(0);
  thread.native.clear();
  thread.python = {{"train.py", 5, "backward"}};

  NativeReader{}.read(process, [](int) { return std::nullopt; });
  CHECK(thread.native.empty());

  NativeReader{}.read(process, [](int) { return Stack{{"train.py", 9, "pause"}}; });
  CHECK(thread.python.front().function == "pause");
  CHECK(has_function(process, "::sleep_here"));
  CHECK_FALSE(has_function(process, "backward"));
}

TEST_CASE("a stopped process stays stopped, and goes on when it is continued") {
  std::atomic<int>& counter = shared_counter();
  const Child child{[&] { spin_here(counter); }};
  wait_until([&] { return counter != 0; });
  kill(child.pid(), SIGSTOP);
  wait_until([&] { return state_of(child.pid()) == RunState::stopped; });
  const int before = counter;

  wait_until([&] { return image_by_stopping(child.pid(), child.pid()).has_value(); });
  wait_until([&] { return state_of(child.pid()) == RunState::stopped; });
  CHECK(has_function(with_native_stacks(child.pid()), "::spin_here"));

  CHECK(counter == before);
  kill(child.pid(), SIGCONT);
  wait_until([&] { return counter != before; });
}

TEST_CASE("signals that arrive during stops are all delivered") {
  static std::atomic<int>& received = shared_counter();
  std::atomic<int>& spins = shared_counter();
  const Child child{[&] {
    signal(SIGRTMIN, [](int) { ++received; });
    spin_here(spins);
  }};
  wait_until([&] { return spins != 0; });
  constexpr int count = 2000;
  Child sender{[&] {
    for (int sent = 0; sent < count; usleep(50)) sent += sigqueue(child.pid(), SIGRTMIN, {}) == 0;
  }};

  while (state_of(sender.pid()) != RunState::gone) image_by_stopping(child.pid(), child.pid());

  wait_until([&] { return received >= count; });
  CHECK(received == count);
}

TEST_CASE("a thread that keeps entering epoll_wait never sees EINTR") {
  std::atomic<int>& rounds = shared_counter();
  const Child child{[&] {
    epoll_event event{};
    for (const int set = epoll_create1(0); epoll_wait(set, &event, 1, 1) == 0;) ++rounds;
  }};
  wait_until([&] { return rounds != 0; });

  for (int stop = 0; stop < 50; ++stop, usleep(200)) {
    if (can_stop_running_threads || can_stop_unnoticed(child.pid(), {.tid = child.pid()}))
      image_by_stopping(child.pid(), child.pid());
  }

  const int before = rounds;
  wait_until([&] { return rounds != before || state_of(child.pid()) == RunState::gone; });
  CHECK(state_of(child.pid()) != RunState::gone);
}

TEST_CASE("a half-done write to a pipe is not cut short") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const Descriptor reading{ends[0]};
  std::vector<char> bytes(4 << 20);
  Child child{[&] { _exit(write(ends[1], bytes.data(), bytes.size()) != std::ssize(bytes)); }};
  close(ends[1]);
  wait_until([&] { return state_of(child.pid()) == RunState::sleeping; });

  CHECK_FALSE(with_native_stacks(child.pid()).threads.at(0).native.empty());

  while (read(reading.get(), bytes.data(), bytes.size()) > 0) {
  }
  CHECK(child.reap() == 0);
}

TEST_CASE("a thread in disk sleep is given up on, and is left untraced") {
  // The parent of a vfork sleeps uninterruptibly until its child ends.
  const Child child{[] {
    static std::array<char, 1 << 16> stack;
    const auto body = [](void*) -> int {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      sleep_for_ever();
    };
    clone(body, stack.data() + stack.size(), CLONE_VFORK | SIGCHLD, nullptr);
  }};
  wait_until([&] {
    return read_or_empty(proc_path(child.pid(), "syscall"))
        .starts_with(std::to_string(SYS_clone) + ' ');
  });

  CHECK_FALSE(image_by_stopping(child.pid(), child.pid()).has_value());

  wait_until([&] { return !is_traced(child.pid()); });
  CHECK_FALSE(with_native_stacks(child.pid()).threads.at(0).native.empty());
}

TEST_CASE("a child that exits while it is being stopped keeps its exit status") {
  for (int round = 0; round < 20; ++round) {
    Child child{[] {
      usleep(1000);
      _exit(7);
    }};
    while (state_of(child.pid()) != RunState::gone) image_by_stopping(child.pid(), child.pid());
    CHECK(child.reap() == 7 << 8);
  }
}

TEST_CASE("the target goes on when the process that stops it is killed") {
  std::atomic<int>& counter = shared_counter();
  const Child target{[&] {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    spin_here(counter);
  }};
  wait_until([&] { return counter != 0; });
  const Child tracer{[&] {
    for (;;) image_by_stopping(target.pid(), target.pid());
  }};
  // Freezes the tracer again and again, until it is caught with the target stopped.
  wait_until([&] {
    kill(tracer.pid(), SIGSTOP);
    usleep(20'000);
    const bool caught = state_of(target.pid()) == RunState::traced;
    kill(tracer.pid(), caught ? SIGKILL : SIGCONT);
    return caught;
  });

  const int before = counter;
  wait_until([&] { return counter != before && !is_traced(target.pid()); });
  CHECK(state_of(target.pid()) == RunState::running);
}

TEST_CASE("a recorded return address becomes the lines of the inlined calls around it") {
  const std::string library = link_target("/proc/self/exe") + "-inlined.so";
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  REQUIRE(handle != nullptr);
  link_map* map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &map);
  const auto train = reinterpret_cast<std::uint64_t (*)()>(dlsym(handle, "train"));
  const std::array sites{NativeSite{1, train() - map->l_addr}, NativeSite{99, 1}};
  Process process{.state = RunState::gone};
  process.trace.sites.push_back({{.file = library}});

  NativeReader{}.resolve(process, sites);

  const Stack& site = process.trace.sites[1];
  REQUIRE(site.size() == 2);
  CHECK(site[0].function == "reduce_loss");
  CHECK(short_place(site[0]) == "inlined.cpp:9");
  CHECK(site[1].function == "train");
  CHECK(short_place(site[1]) == "inlined.cpp:14");
  CHECK(is_user_frame(site[0]));
}

TEST_CASE("a library that is missing or is no ELF file leaves the address") {
  const WorkFolder folder;
  folder.write("text.so", "\177ELF and then nonsense");
  for (const char* name : {"text.so", "missing.so"}) {
    CHECK(Library{name, folder / name}.frames_at(0x10) ==
          Stack{{.file = name, .function = "0x10", .native = true}});
  }
}

TEST_CASE("Python frames take the place of the interpreter's") {
  using Role = NativeFrame::Role;
  const auto native = [](const char* name, Role role) {
    return NativeFrame{{.function = name, .native = true}, role};
  };
  const std::vector stack{native("wait", Role::other),        native("call", Role::interpreter),
                          native("", Role::interpreter_loop), native("engine", Role::other),
                          native("", Role::interpreter_loop), native("_start", Role::other)};
  const auto names = [&](const Stack& python) {
    std::string text;
    for (const Frame& frame : merge_stacks(stack, python)) text += frame.function + ' ';
    return text;
  };

  CHECK(names({{.function = "hook"}, {.function = "main"}}) == "wait hook engine main ");
  CHECK(names({{.function = "a"}, {.function = "b"}, {.function = "c"}}) == "wait a b c ");
}

TEST_CASE("C++ names lose their parameters") {
  CHECK(readable_name("_ZNK4c10d4Work4waitEi") == "c10d::Work::wait");
  CHECK(readable_name("read@@GLIBC_2.2.5") == "read");
  CHECK(readable_name("_Znonsense") == "_Znonsense");
}
