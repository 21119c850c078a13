#include "tool/collect/native/native_reader.h"

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "tests/support/child.h"
#include "tool/collect/collector.h"
#include "tool/collect/memory/live_target.h"
#include "tool/collect/native/merge.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/sleep_point.h"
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

[[gnu::noinline]] void count_up(std::atomic<int>& counter) { ++counter; }
[[gnu::noinline]] void count_on(std::atomic<int>& counter) { counter += 2; }

[[gnu::noinline]] void spin_here(std::atomic<int>& counter) {
  for (;;) {
    count_up(counter);
    count_on(counter);
  }
}

[[gnu::noinline]] void yield_here(std::atomic<int>& counter) {
  for (++counter;;) sched_yield();
}

// A child inherits the frames of earlier tests' system calls, any of which could be the live one.
// This calls nothing, so that it leaves none itself.
[[gnu::noinline, maybe_unused]] void wipe_stack() {
  constexpr std::size_t size = 256 << 10;
  auto* room = static_cast<volatile char*>(alloca(size));
  for (std::size_t at = 0; at < size; ++at) room[at] = 0;
}

// At a known instruction: a stop in a function's prologue can cut the stack short. So does
// one in kill() on aarch64, which keeps its return address in a register that /proc does not show.
[[gnu::noinline]] void stop_here(std::atomic<int>& counter) {
  raise(SIGSTOP);
  ++counter;
}

// Its frames are left on the stack, whole and far below its caller's.
[[gnu::noinline]] void returns_soon(std::atomic<int>& counter) {
  std::array<volatile char, 8192> room{};
  sched_yield();
  counter += room[0];
}

// With alloca the unwind tables need the frame pointer, which /proc does not show.
[[gnu::noinline, maybe_unused]] void sleep_with_frame_pointer(std::size_t size) {
  std::memset(alloca(size), 0, size);
  for (;;) syscall(SYS_ppoll, 0, 0, 0, 0);
}

[[gnu::noinline]] void sleep_here() {
  for (;;) sleep(1000);
}

RunState state_of(int pid) { return read_process_stat(pid).value_or(TaskStat{}).state; }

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
#if defined(__x86_64__)
  wait_until([&] {
    const Process running = with_native_stacks(spinner.pid());
    return has_function(running, "::spin_here") && has_function(running, "main");
  });
#endif
}

#if defined(__x86_64__)

TEST_CASE("a thread that spins through one system call is found in it") {
  std::atomic<int>& counter = shared_counter();
  const Child child{[&] {
    sched_yield();  // Binding it leaves frames too.
    wipe_stack();
    yield_here(counter);
  }};
  wait_until([&] { return counter != 0; });
  wait_until([&] { return has_function(with_native_stacks(child.pid()), "::yield_here"); });
}

TEST_CASE("a sleeping thread is unwound past a frame pointer that nothing saved") {
  const Child child{[] { sleep_with_frame_pointer(getpid() % 64 + 4096); }};
  wait_until([&] { return state_of(child.pid()) == RunState::sleeping; });
  const Process process = with_native_stacks(child.pid());
  CHECK(has_function(process, "::sleep_with_frame_pointer"));
  CHECK(has_function(process, "main"));
}

#endif

TEST_CASE("a call that has returned is never shown, though its frames are still there") {
  for (const int way : {0, 1, 2}) {
    std::atomic<int>& counter = shared_counter();
    const Child child{[&] {
      returns_soon(counter);
      if (way == 1) spin_here(counter);
      if (way == 2) yield_here(counter);
      for (;;) counter.fetch_add(1);
    }};
    wait_until([&] { return counter != 0; });
    for (int look = 0; look < 3; ++look)
      CHECK_FALSE(has_function(with_native_stacks(child.pid()), "::returns_soon"));
  }
}

TEST_CASE("a native stack is joined only to the Python stack of its own moment") {
  const Child sleeper{sleep_here};
  wait_until([&] { return state_of(sleeper.pid()) == RunState::sleeping; });
  Process process = with_native_stacks(sleeper.pid());
  Thread& thread = process.threads.at(0);
  thread.native.clear();
  thread.python = {{"train.py", 5, "backward"}};
  LiveTarget target{process.pid};

  NativeReader{}.read(process, target, [](int) { return std::nullopt; });
  CHECK(thread.native.empty());

  NativeReader{}.read(process, target, [](int) { return Stack{{"train.py", 9, "pause"}}; });
  CHECK(thread.python.front().function == "pause");
  CHECK(has_function(process, "::sleep_here"));
  CHECK_FALSE(has_function(process, "backward"));
}

TEST_CASE("a stopped process stays stopped, and goes on when it is continued") {
  std::atomic<int>& counter = shared_counter();
  const Child child{[&] { stop_here(counter); }};
  wait_until([&] { return state_of(child.pid()) == RunState::stopped; });
  const int before = counter;

  CHECK(has_function(with_native_stacks(child.pid()), "::stop_here"));

  CHECK(counter == before);
  kill(child.pid(), SIGCONT);
  wait_until([&] { return counter != before; });
}

TEST_CASE("no look cuts a large write short, whether the writer runs or waits") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  std::atomic<int>& writes = shared_counter();
  std::vector<char> bytes(4 << 20);
  const Child writer{[&] {
    while (write(ends[1], bytes.data(), bytes.size()) == std::ssize(bytes)) ++writes;
  }};
  const Child reader{[&] {
    while (read(ends[0], bytes.data(), 4096) > 0) {
    }
  }};
  close(ends[0]);
  close(ends[1]);
  wait_until([&] { return writes != 0; });

  for (int look = 0; look < 200; ++look) with_native_stacks(writer.pid());

  const int before = writes;
  wait_until([&] { return writes > before + 1 || state_of(writer.pid()) == RunState::gone; });
  CHECK(state_of(writer.pid()) != RunState::gone);
}

TEST_CASE("a thread that computes is never made to wait") {
  std::atomic<int>& counter = shared_counter();
  const Child child{[&] { spin_here(counter); }};
  wait_until([&] { return counter != 0; });
  const std::uint64_t before = times_slept(child.pid(), child.pid());

  for (int look = 0; look < 5; ++look) with_native_stacks(child.pid());

  CHECK(times_slept(child.pid(), child.pid()) == before);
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
