#include "tool/collect/native/native_reader.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "analyzers/model/words.h"
#include "tool/collect/memory/access.h"
#include "tool/collect/native/merge.h"
#include "tool/collect/native/unwinder.h"
#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_threads = 1024;
constexpr int max_failed_stops = 4;

// Stops a thread only if its stack cannot be had otherwise.
class ThreadWalker {
 public:
  ThreadWalker(int pid, AddressSpace& memory) : pid_{pid}, unwinder_{memory} {}

  std::vector<std::uint64_t> addresses(const Thread& thread, const Meanwhile& meanwhile) {
    Unwound unwound{.lacked_registers = true};
    if (const auto image = image_without_stopping(pid_, thread.tid, meanwhile)) {
      unwound = unwinder_.unwind(*image);
    }
    if (!unwound.lacked_registers) return unwound.addresses;
    if (failures_ < max_failed_stops && can_stop_unnoticed(pid_, thread)) {
      if (const auto image = image_by_stopping(pid_, thread.tid, meanwhile)) {
        return unwinder_.unwind(*image).addresses;
      }
      if (errno != ESRCH) ++failures_;
      if (errno != ESRCH && errno != ETIMEDOUT) refusal_ = errno;
    }
    return unwound.addresses;
  }

  // The errno with which ptrace was refused, or 0.
  [[nodiscard]] int refusal() const { return refusal_; }

 private:
  int pid_;
  Unwinder unwinder_;
  int failures_ = 0;
  int refusal_ = 0;
};

// What was read of the thread where it stood before says nothing of where it is now.
void follow_move(Thread& thread, Stack python) {
  const auto same_line = [](const Frame& one, const Frame& other) {
    return one.line == other.line && one.function == other.function;
  };
  if (std::ranges::equal(thread.python, python, same_line)) return;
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
  return libraries_.try_emplace({name, status.st_dev, status.st_ino}, name, path).first->second;
}

void NativeReader::read(Process& process, const PythonNow& python_now) {
  AddressSpace memory{process.pid};
  ThreadWalker walker{process.pid, memory};
  std::map<const Module*, Library*> libraries;
  const std::size_t count = std::min(process.threads.size(), max_threads);
  for (Thread& thread : std::span{process.threads}.first(count)) {
    std::vector<NativeFrame> frames;
    std::optional<Stack> python = thread.python;
    const auto read_python = [&] {
      if (python_now && !thread.python.empty()) python = python_now(thread.tid);
    };
    for (const std::uint64_t address : walker.addresses(thread, read_python)) {
      const Module* module = memory.module_at(address);
      if (module == nullptr) {
        frames.push_back({{.function = "(generated code)", .native = true}});
        continue;
      }
      Library*& found = libraries[module];
      if (found == nullptr) found = &library(process.pid, module->path);
      for (const Frame& frame : found->frames_at(address - module->bias)) {
        frames.push_back({frame, role_of(*found, frame)});
      }
    }
    if (frames.empty() || !python) continue;
    follow_move(thread, std::move(*python));
    thread.native = merge_stacks(frames, thread.python);
  }
  // A process that cannot be read at all has that gap already.
  if (walker.refusal() != 0 && (process.python_stacks_read || process.gaps.empty())) {
    process.gaps.push_back("Native stacks are missing or cut short: " +
                           explain_denial(process.pid, walker.refusal()));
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
