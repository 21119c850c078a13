#include "tool/collect/python_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "tool/collect/memory/access.h"
#include "tool/collect/memory/symbol_finder.h"
#include "tool/collect/python/absolute_paths.h"
#include "tool/collect/python/fill_threads.h"
#include "tool/collect/python/find_python.h"
#include "tool/collect/python/telling_locals.h"
#include "tool/collect/recorder/call_root.h"
#include "tool/collect/recorder/live_trace.h"

namespace ddpdiag {
namespace {

std::optional<Stack> reread_stack(Target& target, const cpython::Runtime& runtime,
                                  const PythonThreadState& thread) {
  const TargetMemory memory{target};
  const PythonHeap heap{memory, runtime};
  return attempt([&] {
    Stack stack;
    for (const cpython::CodeFrame& at : read_frames(heap, thread))
      stack.push_back(heap.frame_at(at.code, at.instruction));
    make_paths_absolute(target, stack);
    return stack;
  });
}

LivePath read_live_path(Target& target, const PythonHeap& heap, const PythonThreadState& thread) {
  const FrameChain frames = read_frames(heap, thread);
  Stack stack;
  for (const cpython::CodeFrame& at : frames)
    stack.push_back(heap.frame_at(at.code, at.instruction));
  make_paths_absolute(target, stack);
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

PythonThreadStates read_python(Process& process, Target& target, const PythonHeap& heap,
                               SymbolFinder& finder, Cells& cells) {
  const ThreadIds ids{process, target, heap.memory()};
  std::set<int> sleepers;
  for (const Thread& thread : process.threads) {
    // A short sleep may be a wait for the GIL.
    if (thread.system_call && (!thread.system_call->timed || thread.cpu_share == 0.0))
      sleepers.insert(thread.tid);
  }
  InterpreterState state = read_interpreter_state(heap, [&](const PythonThreadState& thread) {
    return !thread.holds_gil && sleepers.contains(ids.tid_of(thread.pthread, thread.native_id));
  });
  cells = std::move(state.cells);
  process.python_version = state.python_version;
  if (!state.torch_version.empty()) process.torch_version = state.torch_version;
  for (const auto& [name, value] : state.environment) process.environment[name] = value;
  process.group_creations = state.groups.creation_count;
  PythonThreadStates states;
  if (state.threads) {
    states = fill_threads(process, std::move(*state.threads), ids);
  } else {
    process.gaps.push_back(
        fmt::format("the Python threads of process {} could not be listed.", process.pid));
  }
  if (process.trace.source == TraceSource::none) {
    read_live_trace(process, target, find_recorders(target, finder, heap.memory()), heap, ids,
                    std::move(state.groups));
  }
  make_paths_absolute(target, process);
  if (process.trace.source != TraceSource::flight_recorder) return states;
  recover_last_root(process, [&](const Frame& caller, std::string_view name) {
    return attempt([&] { return read_variable(heap, caller, name); }).value_or(std::nullopt);
  });
  return states;
}

}  // namespace

struct PythonReader::Cache {
  SymbolFinder finder;
  std::mutex mutex;
  Cells cells;
  // By pid, until read_values().
  std::map<int, std::pair<cpython::Runtime, PythonThreadStates>> unasked;
};

PythonReader::PythonReader() : cache_{std::make_unique<Cache>()} {}
PythonReader::~PythonReader() = default;

StackRereader PythonReader::read(Process& process, Target& target) {
  std::unique_lock lock{cache_->mutex};
  cache_->unasked.erase(process.pid);
  lock.unlock();
  if (const int denial = target.denial(); denial != 0) {
    process.gaps.push_back(explain_denial(process.pid, denial));
    return {};
  }
  const Symbols symbols = find_python(process, target, cache_->finder);
  if (!symbols.contains("PyCode_Type")) return {};

  const TargetMemory memory{target};
  const auto runtime = recognise_python(memory, symbols);
  const std::size_t earlier_gaps = process.gaps.size();
  StackRereader rereader;
  if (runtime) {
    Cells cells;
    PythonThreadStates states =
        read_python(process, target, PythonHeap{memory, *runtime}, cache_->finder, cells);
    lock.lock();
    cache_->cells.merge(cells);
    cache_->unasked.insert_or_assign(process.pid, std::pair{*runtime, states});
    lock.unlock();
    rereader = [&target, known = *runtime, states = std::move(states)](int tid) {
      const auto thread = states.find(tid);
      return thread == states.end() ? std::nullopt : reread_stack(target, known, thread->second);
    };
  } else {
    process.gaps.push_back(fmt::format(
        "cannot read the Python stacks of process {}: it is no known build of CPython 3.9 to 3.14.",
        process.pid));
  }
  if (target.denial() != 0) {  // That explains whatever else went wrong.
    process.gaps.resize(earlier_gaps);
    process.gaps.push_back(explain_denial(process.pid, target.denial()));
    process.python_stacks_read = false;
  }
  return rereader;
}

Cells PythonReader::take_cells() { return std::exchange(cache_->cells, {}); }

void PythonReader::read_values(Process& process, Target& target, std::span<const CallPath> paths,
                               const ProgramOf& program_of) {
  constexpr std::size_t max_threads = 8;
  constexpr std::uint64_t max_reads = 5'000'000;
  const auto entry = cache_->unasked.extract(process.pid);
  if (entry.empty()) return;
  const auto& [runtime, states] = entry.mapped();
  const TargetMemory memory{target, max_reads};
  const PythonHeap heap{memory, runtime};
  std::vector<LivePath> threads;
  for (const Thread& thread : process.threads) {
    const auto state = states.find(thread.tid);
    const CallPath seen = call_path_of(thread.python);
    if (state == states.end() || seen.empty() || threads.size() == max_threads) continue;
    auto live = attempt([&] { return read_live_path(target, heap, state->second); });
    // Values belong to the stack that the snapshot has.
    if (live && std::ranges::equal(live->path, seen, is_same_line)) threads.push_back(*live);
  }
  process.values = read_condition_values(heap, threads, paths, program_of);
}

}  // namespace ddpdiag
