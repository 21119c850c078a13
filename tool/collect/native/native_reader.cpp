#include "tool/collect/native/native_reader.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "analyzers/libraries/service_threads.h"
#include "analyzers/model/words.h"
#include "tool/collect/memory/access.h"
#include "tool/collect/memory/live_target.h"
#include "tool/collect/native/merge.h"
#include "tool/collect/native/stack_walker.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_threads = 1024;
constexpr std::size_t sampled_stack_bytes = 512 << 10;
constexpr Seconds sampling_time_of_thread = 0.25;
constexpr Seconds sampling_time_of_process = 0.5;

bool are_at_same_lines(const Stack& one, const Stack& other) {
  return std::ranges::equal(one, other, [](const Frame& first, const Frame& second) {
    return first.line == second.line && first.function == second.function;
  });
}

// A thread's native and Python frames of one moment.
struct Moment {
  std::vector<Address> addresses;
  std::optional<Stack> python;
  bool is_sampled = false;
};

class ThreadWalker {
 public:
  ThreadWalker(const Process& process, Target& target, AddressSpace& memory,
               const NativeReader::PythonNow& python_now)
      : process_{process}, target_{target}, python_now_{python_now}, walker_{memory} {}

  Moment walk(const Thread& thread) {
    std::optional<Stack> python;
    const auto image = image_of_sleeper(target_, thread.tid, [&] { python = python_of(thread); });
    if (image) return {walker_.walk(*image), std::move(python)};
    // Sampling takes time, and nothing depends on where a library's own thread is.
    if (time_left_ <= 0 || service_of(thread)) return {};
    const Seconds began = monotonic_now();
    Moment moment = sample(thread, began + std::min(sampling_time_of_thread, time_left_));
    time_left_ -= monotonic_now() - began;
    return moment;
  }

 private:
  [[nodiscard]] std::optional<Stack> python_of(const Thread& thread) const {
    return python_now_ && !thread.python.empty() ? python_now_(thread.tid) : thread.python;
  }

  Moment sample(const Thread& thread, Seconds deadline) {
    if (!writable_) writable_.emplace(target_);
    const AddressRange stack = writable_->stack_of(process_, thread.tid, sampled_stack_bytes);
    const auto has_called = [&](const ThreadImage& before, const ThreadImage& after) {
      return !walker_.fresh_slots(before, after).empty();
    };
    const std::optional<Stack> before = python_of(thread);
    const StackSamples samples = sample_stack(target_, thread.tid, stack, has_called, deadline);
    const std::optional<Stack> after = python_of(thread);
    if (!before || !after || !are_at_same_lines(*before, *after)) return {};
    return {walker_.walk(samples), after, true};
  }

  const Process& process_;
  Target& target_;
  const NativeReader::PythonNow& python_now_;
  StackWalker walker_;
  std::optional<WritableMemory> writable_;
  Seconds time_left_ = sampling_time_of_process;
};

// What was read of the thread where it stood before says nothing of where it is now.
void follow_move(Thread& thread, Stack python) {
  if (are_at_same_lines(thread.python, python)) return;
  thread.python = std::move(python);
  thread.system_call.reset();
  thread.joins = 0;
}

NativeFrame::Role role_of(const Library& library, const Frame& frame) {
  if (!library.is_interpreter()) return NativeFrame::Role::other;
  return frame.function.starts_with(interpreter_loop_name) ? NativeFrame::Role::interpreter_loop
                                                           : NativeFrame::Role::interpreter;
}

}  // namespace

Library& NativeReader::library(int pid, const std::string& name) {
  const std::string root = proc_path(pid, "root");
  const std::string path = link_target(root).empty() ? name : root + name;
  struct stat status {};
  stat(path.c_str(), &status);
  const std::string identity = fmt::format("{} {}", status.st_dev, status.st_ino);
  return libraries_.try_emplace({name, identity}, name, path).first->second;
}

Library& NativeReader::library(Target& target, const Mapping& mapping) {
  const std::pair key{mapping.path, mapping.identity};
  if (const auto known = libraries_.find(key); known != libraries_.end()) return known->second;
  const std::string path = target.file_of(mapping).path;
  // Another process, or a later look, may still find the file.
  return libraries_.try_emplace({key.first, path.empty() ? "" : key.second}, mapping.path, path)
      .first->second;
}

void NativeReader::read(Process& process, Target& target, const PythonNow& python_now) {
  if (const int refusal = target.is_live() ? refusal_of_copies(process.pid) : 0; refusal != 0) {
    // A process that cannot be read at all has that gap already.
    if (process.python_stacks_read || process.gaps.empty())
      process.gaps.push_back("Native stacks are missing: " + explain_denial(process.pid, refusal));
    return;
  }
  AddressSpace memory{target};
  ThreadWalker walker{process, target, memory, python_now};
  std::map<const Module*, Library*> libraries;
  const std::size_t count = std::min(process.threads.size(), max_threads);
  for (Thread& thread : std::span{process.threads}.first(count)) {
    std::vector<NativeFrame> frames;
    auto [addresses, python, is_sampled] = walker.walk(thread);
    std::unique_lock lock{mutex_};
    for (const Address address : addresses) {
      const Module* module = memory.module_at(address);
      if (module == nullptr) {
        frames.push_back({{.function = "(generated code)", .native = true}});
        continue;
      }
      Library*& found = libraries[module];
      if (found == nullptr) found = &library(target, *module->first);
      for (const Frame& frame : found->frames_at(address - module->bias)) {
        frames.push_back({frame, role_of(*found, frame)});
      }
    }
    lock.unlock();
    if (frames.empty() || !python) continue;
    // Without the interpreter's loop, nothing says where among the Python frames these belong.
    if (is_sampled && !python->empty() &&
        std::ranges::count(frames, NativeFrame::Role::interpreter_loop, &NativeFrame::role) == 0)
      continue;
    follow_move(thread, std::move(*python));
    thread.native = merge_stacks(frames, thread.python);
  }
  if (count < process.threads.size()) {
    process.gaps.push_back(fmt::format("Process {} has {}: only the first {} have native stacks.",
                                       process.pid, counted(process.threads.size(), "thread"),
                                       count));
  }
}

void NativeReader::resolve(Process& process, std::span<const NativeSite> sites) {
  const int viewer = process.state == RunState::gone ? 0 : process.pid;
  for (const NativeSite& site : sites) {
    if (site.site >= process.trace.sites.size()) continue;
    Stack& stack = process.trace.sites.edit()[site.site];
    if (stack.empty()) continue;
    const std::string& file = stack.front().file;
    const std::string name = file.starts_with('/') ? file : process.directory + '/' + file;
    stack = library(viewer, name).frames_at(site.address - 1);
  }
}

}  // namespace ddpdiag
