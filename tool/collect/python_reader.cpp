#include "tool/collect/python_reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "tool/collect/memory/access.h"
#include "tool/collect/memory/symbol_finder.h"
#include "tool/collect/proc/maps.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/python/absolute_paths.h"
#include "tool/collect/python/fill_threads.h"
#include "tool/collect/python/find_python.h"
#include "tool/collect/python/telling_locals.h"
#include "tool/collect/recorder/call_root.h"
#include "tool/collect/recorder/live_trace.h"

namespace ddpdiag {
namespace {

std::optional<Stack> reread_stack(int pid, const cpython::Runtime& runtime,
                                  const PythonThreadState& thread) {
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

LivePath read_live_path(int pid, const PythonHeap& heap, const PythonThreadState& thread) {
  const FrameChain frames = read_frames(heap, thread);
  Stack stack;
  for (const cpython::CodeFrame& at : frames)
    stack.push_back(heap.frame_at(at.code, at.instruction));
  make_paths_absolute(pid, stack);
  return live_path_of(stack, frames);
}

std::optional<std::int64_t> read_variable(const PythonHeap& heap, const Frame& caller,
                                          std::string_view name) {
  for (const PythonThreadState& thread : read_thread_states(heap)) {
    for (const cpython::CodeFrame& at : read_settled_frames(heap, thread).value_or(FrameChain{})) {
      const Frame frame = heap.frame_at(at.code, at.instruction);
      if (frame.function == caller.function && caller.file.ends_with(frame.file))
        return read_number(heap, at, frame, name);
    }
  }
  return std::nullopt;
}

PythonThreadStates read_python(Process& process, const PythonHeap& heap,
                               const std::vector<LoadedBinary>& binaries, SymbolFinder& finder) {
  InterpreterState state = read_interpreter_state(heap);
  process.python_version = state.python_version;
  if (!state.torch_version.empty()) process.torch_version = state.torch_version;
  for (const auto& [name, value] : state.environment) process.environment[name] = value;
  process.group_creations = state.groups.creation_count;
  const ThreadIds ids{process, heap.memory()};
  PythonThreadStates states;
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
  std::map<int, std::pair<cpython::Runtime, PythonThreadStates>>
      unasked;  // By pid, until read_values().
};

PythonReader::PythonReader() : cache_{std::make_unique<Cache>()} {}
PythonReader::~PythonReader() = default;

StackRereader PythonReader::read(Process& process) {
  cache_->unasked.erase(process.pid);
  const std::optional<std::string> maps = read_maps(process.pid);
  // Some capabilities open the maps, and nothing else of the process.
  if (!maps || access(proc_path(process.pid, "root").c_str(), F_OK) != 0) {
    process.gaps.push_back(explain_denial(process.pid, errno));
    return {};
  }
  const std::vector<LoadedBinary> binaries = parse_loaded_binaries(*maps);
  const Symbols symbols = find_python(process, binaries, cache_->finder);
  if (!symbols.contains("PyCode_Type")) return {};

  ProcessMemory source{process.pid};
  const TargetMemory memory{source};
  const auto runtime = recognise_python(memory, symbols);
  const std::size_t earlier_gaps = process.gaps.size();
  StackRereader rereader;
  if (runtime) {
    PythonThreadStates states =
        read_python(process, PythonHeap{memory, *runtime}, binaries, cache_->finder);
    cache_->unasked.insert_or_assign(process.pid, std::pair{*runtime, states});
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

void PythonReader::read_values(Process& process, std::span<const CallPath> paths,
                               const ProgramOf& program_of) {
  constexpr std::size_t max_threads = 8;
  constexpr std::uint64_t max_reads = 5'000'000;
  const auto entry = cache_->unasked.extract(process.pid);
  if (entry.empty()) return;
  const auto& [runtime, states] = entry.mapped();
  ProcessMemory source{process.pid};
  const TargetMemory memory{source, max_reads};
  const PythonHeap heap{memory, runtime};
  std::vector<LivePath> threads;
  for (const Thread& thread : process.threads) {
    const auto state = states.find(thread.tid);
    const CallPath seen = call_path_of(thread.python);
    if (state == states.end() || seen.empty() || threads.size() == max_threads) continue;
    auto live = attempt([&] { return read_live_path(process.pid, heap, state->second); });
    // Values belong to the stack that the snapshot has.
    if (live && std::ranges::equal(live->path, seen, is_same_line)) threads.push_back(*live);
  }
  process.values = read_condition_values(heap, threads, paths, program_of);
}

}  // namespace ddpdiag
