#include "tool/collect/python/python_reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "tool/collect/memory/access.h"
#include "tool/collect/memory/symbol_finder.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/python/interpreter_state.h"
#include "tool/collect/python/telling_locals.h"
#include "tool/collect/python/thread_ids.h"
#include "tool/collect/recorder/call_root.h"
#include "tool/collect/recorder/live_trace.h"

namespace ddpdiag {
namespace {

constexpr std::string_view python_symbols[] = {"_PyRuntime", "PyCode_Type", "PyType_Type",
                                               "Py_Version", "PyIter_Send", "PyCMethod_New"};

using ThreadStates = std::map<int, ThreadState>;  // By tid.

// The executable's definitions win over a library's, as they do for the loader. Extension modules
// need these symbols, so even a stripped, static Python exports them.
Symbols find_python(Process& process, const std::vector<LoadedBinary>& binaries,
                    SymbolFinder& finder) {
  const std::string executable = link_target(proc_path(process.pid, "exe"));
  Symbols symbols;
  for (const LoadedBinary& binary : binaries) {
    const bool is_executable = binary.path == executable;
    if (!is_executable && !binary.file_name().starts_with("libpython")) continue;
    const auto found = finder.find(process.pid, binary, SymbolKind::exported, python_symbols);
    if (!found && binary.file_name().find("python") != std::string_view::npos) {
      process.gaps.push_back(fmt::format("cannot read the Python stacks of process {}: {}: {}.",
                                         process.pid, binary.path, std::strerror(errno)));
    }
    for (const auto& [name, address] : found.value_or(Symbols{})) {
      if (is_executable || !symbols.contains(name)) symbols[name] = address;
    }
  }
  return symbols;
}

// 0 if it waits for no thread that can be told.
int joined_thread(const ThreadObjects& waiter, const std::vector<PythonThread>& threads,
                  const ThreadIds& ids) {
  for (const PythonThread& other : threads) {
    const Address future = other.objects.running_future;
    if (other.state.pthread == waiter.joined_pthread ||
        (future != 0 && future == waiter.awaited_future))
      return ids.tid_of(other.state.pthread, other.state.native_id);
  }
  return 0;
}

ThreadStates fill_threads(Process& process, std::vector<PythonThread> threads,
                          const ThreadIds& ids) {
  ThreadStates states;
  process.python_stacks_read = true;
  for (PythonThread& found : threads) {
    const int tid = ids.tid_of(found.state.pthread, found.state.native_id);
    const auto thread = std::find_if(process.threads.begin(), process.threads.end(),
                                     [&](const Thread& known) { return known.tid == tid; });
    if (thread == process.threads.end()) continue;
    if (!found.stack) {
      process.gaps.push_back(fmt::format(
          "the Python stack of thread {} of process {} changed too fast, or was too deep, to read.",
          tid, process.pid));
      process.python_stacks_read &= tid != process.pid;
      continue;
    }
    thread->holds_gil |= found.state.holds_gil;
    // A thread has several states while it starts another, or runs a subinterpreter.
    if (!thread->python.empty()) continue;
    thread->python = std::move(*found.stack);
    thread->python_name = found.objects.name;
    thread->joins = joined_thread(found.objects, threads, ids);
    if (found.exception) thread->exception = std::move(found.exception);
    states[tid] = found.state;
  }
  return states;
}

// A relative path is kept unless it names a file: the process may have changed its folder since.
void make_paths_absolute(int pid, Stack& stack) {
  for (Frame& frame : stack.edit()) {
    std::string_view file = frame.file;
    if (file.empty() || file.starts_with('/') || file.starts_with('<')) continue;
    if (file.starts_with("./")) file.remove_prefix(2);
    const std::string directory = link_target(proc_path(pid, "cwd"));
    const std::string path = fmt::format("{}/{}", directory == "/" ? "" : directory, file);
    if (access((proc_path(pid, "root") + path).c_str(), F_OK) == 0) frame.file = path;
  }
}

void make_paths_absolute(Process& process) {
  for (Thread& thread : process.threads) {
    make_paths_absolute(process.pid, thread.python);
    if (thread.exception) make_paths_absolute(process.pid, thread.exception->raised_at);
  }
  for (Stack& site : process.trace.sites.edit()) make_paths_absolute(process.pid, site);
}

std::optional<Stack> reread_stack(int pid, const cpython::Runtime& runtime,
                                  const ThreadState& thread) {
  ProcessMemory source{pid};
  const TargetMemory memory{source};
  const PythonHeap heap{memory, runtime};
  return attempt([&] {
    Stack stack;
    for (const cpython::CodeFrame& at : read_frames(heap, thread))
      stack.push_back(heap.frame_at(at.code, at.instruction));
    make_paths_absolute(pid, stack);
    return stack;
  });
}

std::optional<std::int64_t> read_variable(const PythonHeap& heap, const Frame& caller,
                                          std::string_view name) {
  for (const ThreadState& thread : read_thread_states(heap)) {
    for (const cpython::CodeFrame& at : read_settled_frames(heap, thread).value_or(FrameChain{})) {
      const Frame frame = heap.frame_at(at.code, at.instruction);
      if (frame.function == caller.function && caller.file.ends_with(frame.file))
        return read_number(heap, at, frame, name);
    }
  }
  return std::nullopt;
}

ThreadStates read_python(Process& process, const PythonHeap& heap,
                         const std::vector<LoadedBinary>& binaries, SymbolFinder& finder) {
  InterpreterState state = read_interpreter_state(heap);
  process.python_version = state.python_version;
  if (!state.torch_version.empty()) process.torch_version = state.torch_version;
  for (const auto& [name, value] : state.environment) process.environment[name] = value;
  process.group_creations = state.groups.creation_count;
  const ThreadIds ids{process, heap.memory()};
  ThreadStates states;
  if (state.threads) {
    states = fill_threads(process, std::move(*state.threads), ids);
  } else {
    process.gaps.push_back(
        fmt::format("the Python threads of process {} could not be listed.", process.pid));
  }
  if (process.trace.source == TraceSource::none) {
    read_live_trace(process, find_recorders(process.pid, binaries, finder, heap.memory()), heap,
                    ids, std::move(state.groups));
  }
  make_paths_absolute(process);
  if (process.trace.source != TraceSource::flight_recorder) return states;
  recover_last_root(process, [&](const Frame& caller, std::string_view name) {
    return attempt([&] { return read_variable(heap, caller, name); }).value_or(std::nullopt);
  });
  return states;
}

}  // namespace

struct PythonReader::Cache {
  SymbolFinder finder;
};

PythonReader::PythonReader() : cache_{std::make_unique<Cache>()} {}
PythonReader::~PythonReader() = default;

StackRereader PythonReader::read(Process& process) {
  const std::optional<std::string> maps = read_file(proc_path(process.pid, "maps"), 64 << 20);
  // Some capabilities open the maps, and nothing else of the process.
  if (!maps || access(proc_path(process.pid, "root").c_str(), F_OK) != 0) {
    process.gaps.push_back(explain_denial(process.pid, errno));
    return {};
  }
  const std::vector<LoadedBinary> binaries = parse_loaded_binaries(*maps);
  const Symbols symbols = find_python(process, binaries, cache_->finder);
  if (!symbols.contains("PyCode_Type")) return {};
  const auto symbol = [&](std::string_view name) {
    const auto found = symbols.find(name);
    return found == symbols.end() ? 0 : found->second;
  };

  ProcessMemory source{process.pid};
  const TargetMemory memory{source};
  const auto runtime =
      attempt([&] { return cpython::recognise(memory, symbol); }).value_or(std::nullopt);
  const std::size_t earlier_gaps = process.gaps.size();
  StackRereader rereader;
  if (runtime) {
    ThreadStates states =
        read_python(process, PythonHeap{memory, *runtime}, binaries, cache_->finder);
    rereader = [pid = process.pid, known = *runtime, states = std::move(states)](int tid) {
      const auto thread = states.find(tid);
      return thread == states.end() ? std::nullopt : reread_stack(pid, known, thread->second);
    };
  } else {
    process.gaps.push_back(fmt::format(
        "cannot read the Python stacks of process {}: it is no known build of CPython 3.9 to 3.14.",
        process.pid));
  }
  if (source.denial() != 0) {  // That explains whatever else went wrong.
    process.gaps.resize(earlier_gaps);
    process.gaps.push_back(explain_denial(process.pid, source.denial()));
    process.python_stacks_read = false;
  }
  return rereader;
}

}  // namespace ddpdiag
