#include "tool/collect/python/interpreter_state.h"

#include <algorithm>

#include "analyzers/model/words.h"
#include "inject/shared/environment.h"
#include "tool/bundle/known_secrets.h"
#include "tool/collect/python/exceptions.h"
#include "tool/collect/python/model_place.h"
#include "tool/collect/python/telling_locals.h"

namespace ddpdiag {
namespace {

using Items = std::vector<DictItem>;

// For what the target may be changing at this moment.
template <class Read>
auto with_retries(const PythonHeap& heap, const Read& read) {
  auto result = attempt(read);
  for (int retries = 0; !result && retries < 4; ++retries) {
    heap.memory().refresh();
    result = attempt(read);
  }
  return result;
}

Items main_interpreter_dict(const PythonHeap& heap, cpython::Offset field) {
  const std::vector<Address> interpreters = read_interpreters(heap);
  return interpreters.empty() ? Items{} : heap.dict_items(heap.load(interpreters.back() + field));
}

Address sys_attribute(const PythonHeap& heap, std::string_view name) {
  return heap.lookup(main_interpreter_dict(heap, heap.layout().interpreter.sysdict), name);
}

// os.environ keeps its contents in the dict posix.environ.
std::map<std::string, std::string> read_environ(const PythonHeap& heap, Address posix) {
  std::map<std::string, std::string> variables;
  for (const DictItem& item : heap.dict_items(heap.lookup(heap.module_globals(posix), "environ"))) {
    const std::string name = heap.byte_string(item.key, 256).value_or("");
    if (is_recorded_variable(name))
      variables[name] = heap.byte_string(item.value, 4096).value_or("");
  }
  return variables;
}

// An exception's text may quote a variable that the program set for itself.
bool learn_secrets_of_environ(const PythonHeap& heap) {
  const Items modules = main_interpreter_dict(heap, heap.layout().interpreter.modules);
  const Items posix = heap.module_globals(heap.lookup(modules, "posix"));
  for (const DictItem& item : heap.dict_items(heap.lookup(posix, "environ"))) {
    learn_from_environment(heap.byte_string(item.key, 256).value_or("") + '=' +
                           heap.byte_string(item.value, 1 << 16).value_or(""));
  }
  return true;
}

InterpreterState read_modules(const PythonHeap& heap) {
  const Items modules = main_interpreter_dict(heap, heap.layout().interpreter.modules);
  const Items torch_version = heap.module_globals(heap.lookup(modules, "torch.version"));
  const std::string version = heap.string(sys_attribute(heap, "version"), 64).value_or("");
  return {.python_version = version.substr(0, version.find(' ')),
          .torch_version = heap.string(heap.lookup(torch_version, "__version__"), 64).value_or(""),
          .environment = read_environ(heap, heap.lookup(modules, "posix")),
          .groups = read_process_groups(
              heap, heap.lookup(modules, "torch.distributed.distributed_c10d"))};
}

PythonThread read_thread(const PythonHeap& heap, const PythonThreadState& thread,
                         const std::optional<FrameChain>& frames, const ProcessGroups& groups) {
  if (!frames) throw BadMemory{};
  Stack stack;
  for (const cpython::CodeFrame& at : *frames) {
    Frame frame = heap.frame_at(at.code, at.instruction);
    if (auto locals = attempt([&] { return read_telling_locals(heap, at, frame, groups); })) {
      frame.locals = std::move(*locals);
    }
    stack.push_back(std::move(frame));
  }
  const auto objects = attempt([&] { return read_thread_objects(heap, *frames, stack); });
  return {.state = thread,
          .stack = std::move(stack),
          .objects = objects.value_or(ThreadObjects{}),
          .frames = *frames};
}

void add_model_places(const PythonHeap& heap, std::vector<PythonThread>& threads) {
  std::vector<ReadFrames> all;
  all.reserve(threads.size());
  for (const PythonThread& thread : threads)
    all.push_back({thread.frames, thread.stack.value_or(Stack{})});
  for (std::size_t index = 0; index < threads.size(); ++index) {
    threads[index].model_place =
        attempt([&] { return read_model_place(heap, all[index], all); }).value_or(std::nullopt);
  }
}

// The main thread has left the program, and joins threads or runs atexit functions.
bool is_shutting_down(const PythonHeap& heap, const PythonThreadState& thread, const Stack& stack) {
  const Address main = heap.load(heap.runtime().address + heap.layout().runtime.main_thread);
  return thread.pthread == main &&
         (stack.empty() ||
          (stack.back().function != "<module>" && stack.back().function != "_run_module_as_main"));
}

std::optional<PythonException> read_exception(const PythonHeap& heap, const PythonThread& thread) {
  Address exception = handled_exception(heap, thread.state);
  if (exception == 0 && thread.stack && is_shutting_down(heap, thread.state, *thread.stack)) {
    exception = sys_attribute(heap, "last_value");  // The one that ended the program.
  }
  return describe_exception(heap, exception);
}

std::vector<PythonThread> read_threads(const PythonHeap& heap,
                                       const std::vector<PythonThreadState>& states,
                                       const ProcessGroups& groups, const IsAsleep& is_asleep) {
  const auto add_exception = [&](PythonThread& thread) {
    thread.exception = attempt([&] { return read_exception(heap, thread); }).value_or(std::nullopt);
  };
  // Sleepers mostly share their code, so all are read at once, and then all checked at once.
  std::vector<PythonThread> threads;
  for (const PythonThreadState& state : states) {
    PythonThread& thread = threads.emplace_back(PythonThread{state});
    if (!is_asleep || !is_asleep(state)) continue;
    const auto read = [&] { return read_thread(heap, state, walk_frames(heap, state), groups); };
    thread = attempt(read).value_or(PythonThread{state});
    add_exception(thread);
  }
  heap.memory().refresh();
  for (PythonThread& thread : threads) {
    const PythonThreadState state = thread.state;
    if (thread.stack && attempt([&] { return walk_frames(heap, state); }) == thread.frames)
      continue;
    const auto read = [&] {
      return read_thread(heap, state, read_settled_frames(heap, state), groups);
    };
    thread = with_retries(heap, read).value_or(PythonThread{state});
    add_exception(thread);
  }
  return threads;
}

// The search for IPython among the modules would be most of the time that a look takes.
bool runs_ipython(const PythonThread& thread) {
  // The shell's own frames, or a cell's.
  return thread.stack && std::ranges::any_of(*thread.stack, [](const Frame& frame) {
           return holds_any(frame.file, {"/IPython/", "ipykernel", "<ipython-input"});
         });
}

}  // namespace

InterpreterState read_interpreter_state(const PythonHeap& heap, const IsAsleep& is_asleep) {
  InterpreterState state =
      with_retries(heap, [&] { return read_modules(heap); }).value_or(InterpreterState{});
  if (state.python_version.empty()) {
    state.python_version = "3." + std::to_string(heap.layout().minor);
  }
  heap.memory().refresh();
  const auto thread_states = with_retries(heap, [&] { return read_thread_states(heap); });
  if (!thread_states) return state;
  std::vector<PythonThread> threads = read_threads(heap, *thread_states, state.groups, is_asleep);
  if (std::ranges::any_of(threads, runs_ipython)) {
    state.cells =
        attempt([&] {
          return read_cells(heap, main_interpreter_dict(heap, heap.layout().interpreter.modules));
        }).value_or(Cells{});
  }
  if (std::ranges::any_of(threads, [](const auto& thread) { return thread.exception.has_value(); }))
    with_retries(heap, [&] { return learn_secrets_of_environ(heap); });
  if (!state.torch_version.empty()) add_model_places(heap, threads);
  state.threads = std::move(threads);
  return state;
}

}  // namespace ddpdiag
