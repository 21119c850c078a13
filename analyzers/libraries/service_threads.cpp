#include "analyzers/libraries/service_threads.h"

#include <algorithm>

#include "analyzers/libraries/pytorch.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// By the code that the thread was started in: the start of its library's name, or a part of the
// function's.
struct NativeService {
  std::string_view owner;
  std::string_view library;
  std::string_view function;
};

constexpr NativeService native_services[] = {
    {"Gloo", "", "c10d::ProcessGroupGloo"},
    {"Gloo", "", "gloo::transport::"},
    {"PyTorch", "", "c10d::ProcessGroupNCCL"},
    {"PyTorch", "", "c10d::nccl2::"},
    {"PyTorch", "", "c10d::detail::BackgroundThread"},  // The store's server.
    {"PyTorch", "", "c10d::control_plane::"},
    {"PyTorch", "", "libkineto::"},
    {"NCCL", "libnccl"},
    {"CUDA", "libcuda"},
    {"CUDA", "libcupti"},
    {"CUDA", "libnvidia-"},
    {"OpenMP", "libgomp"},
    {"OpenMP", "libiomp5"},
    {"OpenMP", "libomp"},
    {"OpenBLAS", "libopenblas"},
    {"OpenBLAS", "libscipy_openblas"},
    {"MPI", "libopen-pal"},
    {"MPI", "libpmix"},
    {"UCX", "libucs"},
    {"libfabric", "libfabric"},
    {"Arrow", "libarrow"},
    {"jemalloc", "libjemalloc"},
    {"tokenizers", "tokenizers."},
    {"ZeroMQ", "libzmq"},
};

// By the thread's first frame outside `threading`: a part of its path, and its function if given.
struct PythonService {
  std::string_view owner;
  std::string_view path;
  std::string_view function;
};

constexpr PythonService python_services[] = {
    {"multiprocessing", "/multiprocessing/queues.py", "_feed"},
    {"multiprocessing", "/multiprocessing/resource_sharer.py", "_serve"},
    {"DataLoader", "/torch/utils/data/_utils/pin_memory.py"},
    {"torch.compile", "/torch/_inductor/compile_worker/"},
    {"tqdm", "/tqdm/_monitor.py"},
    {"rich", "/rich/live.py"},
    {"TensorBoard", "/tensorboard/summary/writer/"},
    {"TensorBoard", "/tensorboardX/event_file_writer.py"},
    {"wandb", "-packages/wandb/sdk/"},
    {"OpenTelemetry", "-packages/opentelemetry/"},
    {"Sentry", "-packages/sentry_sdk/"},
    {"MLflow", "-packages/mlflow/"},
    {"Comet", "-packages/comet_ml/"},
    {"Neptune", "-packages/neptune/"},
};

// It runs a bare event loop, so only its name tells it from the user's own.
constexpr std::string_view fsspec_thread = "fsspecIO";

std::string_view file_name(const Frame& frame) {
  return std::string_view{frame.file}.substr(frame.file.rfind('/') + 1);
}

// Where the entry could not be read, a whole native stack shows it, above the C library's frames.
const Frame* entry_of(const Thread& thread) {
  if (thread.entry) return &*thread.entry;
  const auto starts_threads = [](const Frame& frame) {
    const std::string_view name = file_name(frame);
    return name.starts_with("libc.so") || name.starts_with("libc-") ||
           name.starts_with("libpthread") || name.starts_with("libstdc++") ||
           frame.function == "execute_native_thread_routine";
  };
  const std::vector<Frame>& frames = thread.native.items();
  const auto first = std::find_if_not(frames.rbegin(), frames.rend(), starts_threads);
  return first == frames.rbegin() || first == frames.rend() ? nullptr : &*first;
}

std::optional<std::string_view> native_service(const Thread& thread) {
  const Frame* entry = entry_of(thread);
  if (entry == nullptr) return std::nullopt;
  const auto* found = std::ranges::find_if(native_services, [&](const NativeService& service) {
    return file_name(*entry).starts_with(service.library) &&
           holds(entry->function, service.function);
  });
  return found == std::end(native_services) ? std::nullopt : std::optional{found->owner};
}

std::optional<std::string_view> python_service(const Thread& thread) {
  if (std::ranges::any_of(thread.python, is_user_frame)) return std::nullopt;
  if (thread.python_name == fsspec_thread) return "fsspec";
  const std::vector<Frame>& frames = thread.python.items();
  const auto first = std::find_if_not(frames.rbegin(), frames.rend(), [](const Frame& frame) {
    // Also Sentry's file of that name, which wraps every thread's run().
    return frame.file.ends_with("/threading.py");
  });
  if (first == frames.rbegin() || first == frames.rend()) return std::nullopt;
  const auto* found = std::ranges::find_if(python_services, [&](const PythonService& service) {
    return holds(first->file, service.path) &&
           (service.function.empty() || first->function == service.function);
  });
  return found == std::end(python_services) ? std::nullopt : std::optional{found->owner};
}

// It has nothing to do until another thread gives it a task, whatever its earlier tasks did.
std::optional<std::string_view> idle_worker(const Thread& thread) {
  if (!waits_for_own_process(thread)) return std::nullopt;
  if (thread.python.empty()) return is_autograd(thread) ? std::optional{"autograd"} : std::nullopt;
  const Frame& innermost = thread.python.front();
  const bool in_pool =
      innermost.function == "_worker" && innermost.file.ends_with("/concurrent/futures/thread.py");
  return in_pool ? std::optional{"an idle thread pool"} : std::nullopt;
}

}  // namespace

std::optional<std::string_view> service_of(const Thread& thread) {
  if (const auto owner = idle_worker(thread)) return owner;
  if (thread.communicates) return std::nullopt;
  return thread.python.empty() ? native_service(thread) : python_service(thread);
}

std::optional<std::string_view> service_of(const Thread& thread, const Process& process) {
  const auto may_give_tasks = [](const Thread& other) {
    return find_frame(other.python, "/torch/autograd/") != nullptr ||
           (other.wait && other.wait->kind == WaitKind::backward);
  };
  const bool is_idle = is_autograd(thread) && !thread.system_call && thread.python.empty() &&
                       thread.state == RunState::sleeping && !thread.wait &&
                       process.python_stacks_read &&
                       std::ranges::none_of(process.threads, may_give_tasks);
  return is_idle ? "autograd" : service_of(thread);
}

}  // namespace ddpdiag
