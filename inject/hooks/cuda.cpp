// The CUDA runtime, 12 and 13: the calls that order work, show that it finished, or block on it.
// Only functions whose parameters are the same in both are hooked.
#include <cuda_runtime_api.h>

#include "inject/hooks/hook.h"
#include "inject/record/batch.h"
#include "inject/record/lifecycle.h"
#include "inject/record/pinned_memory.h"
#include "inject/record/recorder.h"
#include "inject/shared/cuda_errors.h"

namespace ddpdiag::inject {
namespace {

// Programs expect these, and carry on.
bool is_routine(cudaError_t error) {
  const bool about_capture =
      error >= cudaErrorStreamCaptureUnsupported && error <= cudaErrorStreamCaptureWrongThread;
  return error == cudaErrorNotReady || error == cudaErrorMemoryAllocation ||
         error == cudaErrorCudartUnloading || about_capture;
}

bool means_no_gpu(cudaError_t error) {
  return error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ||
         error == cudaErrorStubLibrary;
}

[[gnu::cold, gnu::noinline]] void note_error(Entry entry, cudaError_t error) {
  if (is_routine(error) || means_no_gpu(error)) return;
  if (was_live_in_parent(ring::cuda_live)) {
    return note_inherited_use(entry.function, "CUDA", entry.caller);
  }
  Recorder* running = recorder();
  if (running == nullptr) return;
  static constinit NextPerCaller found;
  const auto text = found.get<decltype(&cudaGetErrorString)>("cudaGetErrorString", entry.caller);
  note_device_error(*running,
                    {entry.function, error, text ? text(error) : "", is_sticky_cuda_error(error)},
                    entry.caller);
}

cudaError_t checked(const Entry& entry, cudaError_t result) {
  if (result != cudaSuccess) note_error(entry, result);
  return result;
}

// Null where there is nothing to follow: before the first communicator, and inside NCCL.
Recorder* following() { return this_thread().inside_nccl ? nullptr : recorder(); }

StreamKey key(const Entry& entry, cudaStream_t stream) {
  return stream_key(stream, entry.per_thread_stream);
}

// Calls `note` with the recorder if the real function succeeded.
template <typename Note>
cudaError_t then(cudaError_t result, Note note) {
  Recorder* running = result == cudaSuccess ? following() : nullptr;
  if (running != nullptr) note(*running);
  return result;
}

cudaError_t chose_device(cudaError_t result, const int* device) {
  // PyTorch asks for the device hundreds of times a step.
  if (result != cudaSuccess || (this_thread().has_device && this_thread().device == *device))
    return result;
  note_device_chosen(*device);
  return result;
}

enum class Effect : std::uint8_t {
  none,       // It may block, but its return proves nothing.
  blocks,     // It is likely to block, and its return proves nothing.
  finishes,   // Its success proves that everything on the clock has finished.
  only_asks,  // The same, and it never blocks.
};

template <typename Real>
cudaError_t waiting(Recorder& recorder, const Entry& entry, const ring::Wait& wait, Effect effect,
                    Real real) {
  // Inside c10d the thread already waits for its call, which comes after all of these.
  const bool shown = this_thread().c10d.group == nullptr;
  const WaitScope scope{shown ? &recorder : nullptr, wait,
                        effect == Effect::none ? WaitAccounting::rough : WaitAccounting::fine,
                        entry.function};
  return real();
}

template <typename Real>
cudaError_t blocked_by(Recorder& recorder, const Entry& entry, const Clock& clock, Effect effect,
                       Real real) {
  if (effect == Effect::only_asks) return real();
  return waiting(recorder, entry, wait_for(recorder, clock), effect, real);
}

template <typename Real>
cudaError_t on_clock(Recorder& recorder, const Entry& entry, const Clock& clock, Effect effect,
                     Real real) {
  const cudaError_t result = blocked_by(recorder, entry, clock, effect, real);
  if (result == cudaSuccess && effect >= Effect::finishes) note_finished(recorder, clock);
  return result;
}

template <typename Real>
cudaError_t on_stream(const Entry& entry, cudaStream_t stream, Effect effect, Real real) {
  Recorder* running = following();
  if (running == nullptr) return real();
  const StreamKey on = key(entry, stream);
  if (effect == Effect::none)
    return waiting(*running, entry, wait_for_stream(*running, on), effect, real);
  return on_clock(*running, entry, stream_clock(*running, on), effect, real);
}

template <typename Real>
cudaError_t on_device(const Entry& entry, Effect effect, Real real) {
  Recorder* running = following();
  if (running == nullptr) return real();
  return on_clock(*running, entry, device_clock(*running, this_thread().device), effect, real);
}

template <typename Real>
cudaError_t on_event(const Entry& entry, cudaEvent_t event, Effect effect, Real real) {
  Recorder* running = following();
  if (running == nullptr) return real();
  const EventReading read = read_event(*running, event);
  const cudaError_t result = blocked_by(*running, entry, read.clock, effect, real);
  if (result == cudaSuccess) note_event_finished(*running, event, read);
  return result;
}

template <typename Real>
cudaError_t record_event(const Entry& entry, cudaEvent_t event, cudaStream_t stream, Real real) {
  Recorder* running = following();
  if (running == nullptr) return real();
  const StreamKey on = key(entry, stream);
  // With NCCL linked statically, the last event that a c10d call records marks its end.
  if (this_thread().c10d.call != 0 && !load(running->nccl.seen)) {
    batch::assign_stream(on, this_thread().device);
    batch::launch(*running, true);
  }
  const Clock clock = stream_clock(*running, on);
  forget_event(*running, event);
  const cudaError_t result = real();
  if (result == cudaSuccess) note_event_recorded(*running, event, on, clock);
  return result;
}

// Handles are reused at once, so they are forgotten before they are freed.
template <typename Handle, typename Real>
cudaError_t destroy(void (*forget)(Recorder&, Handle) noexcept, std::type_identity_t<Handle> handle,
                    Real real) {
  if (Recorder* running = following()) forget(*running, handle);
  return real();
}

cudaError_t created_stream(cudaError_t result, const cudaStream_t* stream, unsigned flags) {
  return then(result, [&](Recorder& running) {
    note_stream_created(running, stream_key(*stream), (flags & cudaStreamNonBlocking) == 0);
  });
}

cudaError_t began_capture(const Entry& entry, cudaError_t result, cudaStream_t stream) {
  return then(result, [&](Recorder& running) { note_capture_begins(running, key(entry, stream)); });
}

// A capture ends even when it is found to be invalid.
cudaError_t ended_capture(const Entry& entry, cudaError_t result, cudaStream_t stream,
                          const cudaGraph_t* graph) {
  const bool made = result == cudaSuccess && graph != nullptr;
  if (Recorder* running = following()) {
    note_capture_ends(*running, key(entry, stream), made ? *graph : nullptr);
  }
  return result;
}

template <typename Handle>
cudaError_t copied_graph(cudaError_t result, cudaGraph_t graph, const Handle* copy) {
  return then(result, [&](Recorder& running) { note_graph_copied(running, graph, *copy); });
}

cudaError_t pinned(cudaError_t result, void* const* memory, size_t size) {
  if (result == cudaSuccess && memory != nullptr) note_pinned(*memory, size);
  return result;
}

// A copy to the host waits for its stream, and is shown under a name that says so. The exception is
// an asynchronous one to pinned or managed memory: it only queues, however long that takes.
template <typename Real>
cudaError_t copy(Entry entry, const void* to, cudaStream_t stream, cudaMemcpyKind kind, size_t size,
                 Effect if_to_host, Real real) {
  if (kind != cudaMemcpyDeviceToHost || size == 0 ||
      (if_to_host == Effect::blocks && may_be_pinned(to)))
    return on_stream(entry, stream, Effect::none, real);
  entry.function = "a copy to the host";
  return on_stream(entry, stream, if_to_host, real);
}

}  // namespace
}  // namespace ddpdiag::inject

using namespace ddpdiag::inject;

// The body calls `real()` to forward. A program that finds the hook by dlsym with no runtime loaded
// gets an error.
#define CUDA_HOOK_AS(name, twin, per_thread, parameters, arguments, ...)   \
  extern "C" [[gnu::flatten]] DDPDIAG_EXPORT cudaError_t name parameters { \
    static constinit NextPerCaller found;                                  \
    const auto next = found.get<decltype(&(twin))>(#name, DDPDIAG_CALLER); \
    if (next == nullptr) return cudaErrorSharedObjectSymbolNotFound;       \
    const auto real = [&] { return next arguments; };                      \
    const Entry entry{#twin, DDPDIAG_CALLER, per_thread};                  \
    return checked(entry, __VA_ARGS__);                                    \
  }

#define CUDA_HOOK(name, ...) CUDA_HOOK_AS(name, name, false, __VA_ARGS__)

// With its twin, in which stream 0 is the calling thread's own.
#define CUDA_HOOKS(name, suffix, ...) \
  CUDA_HOOK(name, __VA_ARGS__) CUDA_HOOK_AS(name##suffix, name, true, __VA_ARGS__)

// clang-format off
CUDA_HOOK(cudaSetDevice, (int device), (device), chose_device(real(), &device))
CUDA_HOOK(cudaGetDevice, (int* device), (device), chose_device(real(), device))
CUDA_HOOK(cudaMalloc, (void** memory, size_t size), (memory, size), (note_live(ddpdiag::ring::cuda_live), on_device(entry, Effect::none, real)))
CUDA_HOOK(cudaHostAlloc, (void** memory, size_t size, unsigned flags), (memory, size, flags), pinned(on_device(entry, Effect::none, real), memory, size))
CUDA_HOOK(cudaMallocHost, (void** memory, size_t size), (memory, size), pinned(real(), memory, size))
CUDA_HOOK(cudaMallocManaged, (void** memory, size_t size, unsigned flags), (memory, size, flags), pinned(real(), memory, size))
CUDA_HOOK(cudaHostRegister, (void* memory, size_t size, unsigned flags), (memory, size, flags), pinned(real(), &memory, size))
CUDA_HOOK(cudaHostUnregister, (void* memory), (memory), (note_unpinned(memory), real()))
CUDA_HOOK(cudaFree, (void* memory), (memory), (note_unpinned(memory), on_device(entry, Effect::none, real)))
CUDA_HOOK(cudaFreeHost, (void* memory), (memory), (note_unpinned(memory), on_device(entry, Effect::none, real)))
CUDA_HOOK(cudaDeviceSynchronize, (), (), on_device(entry, Effect::finishes, real))

CUDA_HOOKS(cudaMemcpy, _ptds, (void* to, const void* from, size_t size, cudaMemcpyKind kind), (to, from, size, kind),
           copy(entry, to, nullptr, kind, size, Effect::finishes, real))
CUDA_HOOKS(cudaMemcpyAsync, _ptsz, (void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream), (to, from, size, kind, stream),
           copy(entry, to, stream, kind, size, Effect::blocks, real))
// A launch blocks when the stream's queue is full.
CUDA_HOOKS(cudaLaunchKernel, _ptsz, (const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream),
           (kernel, grid, block, arguments, shared, stream), on_stream(entry, stream, Effect::none, real))
CUDA_HOOKS(cudaLaunchKernelExC, _ptsz, (const cudaLaunchConfig_t* config, const void* kernel, void** arguments), (config, kernel, arguments),
           on_stream(entry, config != nullptr ? config->stream : nullptr, Effect::none, real))
CUDA_HOOKS(cudaMemsetAsync, _ptsz, (void* memory, int value, size_t size, cudaStream_t stream), (memory, value, size, stream),
           on_stream(entry, stream, Effect::none, real))
// What <<<...>>> compiles to from CUDA 13.
CUDA_HOOKS(__cudaLaunchKernel, _ptsz, (cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream),
           (kernel, grid, block, arguments, shared, stream), on_stream(entry, stream, Effect::none, real))

CUDA_HOOK(cudaStreamCreate, (cudaStream_t* stream), (stream), created_stream(real(), stream, 0))
CUDA_HOOK(cudaStreamCreateWithFlags, (cudaStream_t* stream, unsigned flags), (stream, flags), created_stream(real(), stream, flags))
CUDA_HOOK(cudaStreamCreateWithPriority, (cudaStream_t* stream, unsigned flags, int priority), (stream, flags, priority), created_stream(real(), stream, flags))
CUDA_HOOK(cudaStreamDestroy, (cudaStream_t stream), (stream), destroy(note_stream_destroyed, key_of(stream), real))
CUDA_HOOKS(cudaStreamSynchronize, _ptsz, (cudaStream_t stream), (stream), on_stream(entry, stream, Effect::finishes, real))
CUDA_HOOKS(cudaStreamQuery, _ptsz, (cudaStream_t stream), (stream), on_stream(entry, stream, Effect::only_asks, real))
CUDA_HOOKS(cudaStreamWaitEvent, _ptsz, (cudaStream_t stream, cudaEvent_t event, unsigned flags), (stream, event, flags),
           then(real(), [&](Recorder& running) { note_stream_waits(running, key(entry, stream), event); }))

CUDA_HOOKS(cudaEventRecord, _ptsz, (cudaEvent_t event, cudaStream_t stream), (event, stream), record_event(entry, event, stream, real))
CUDA_HOOKS(cudaEventRecordWithFlags, _ptsz, (cudaEvent_t event, cudaStream_t stream, unsigned flags), (event, stream, flags), record_event(entry, event, stream, real))
CUDA_HOOK(cudaEventQuery, (cudaEvent_t event), (event), on_event(entry, event, Effect::only_asks, real))
CUDA_HOOK(cudaEventSynchronize, (cudaEvent_t event), (event), on_event(entry, event, Effect::finishes, real))
CUDA_HOOK(cudaEventDestroy, (cudaEvent_t event), (event), destroy(forget_event, event, real))

CUDA_HOOKS(cudaStreamBeginCapture, _ptsz, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode), began_capture(entry, real(), stream))
CUDA_HOOKS(cudaStreamBeginCaptureToGraph, _ptsz,
           (cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* nodes, const cudaGraphEdgeData* edges, size_t count, cudaStreamCaptureMode mode),
           (stream, graph, nodes, edges, count, mode), began_capture(entry, real(), stream))
CUDA_HOOKS(cudaStreamEndCapture, _ptsz, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph), ended_capture(entry, real(), stream, graph))
CUDA_HOOK(cudaGraphClone, (cudaGraph_t* copy, cudaGraph_t graph), (copy, graph), copied_graph(real(), graph, copy))
CUDA_HOOK(cudaGraphInstantiateWithFlags, (cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags), (executable, graph, flags), copied_graph(real(), graph, executable))
CUDA_HOOKS(cudaGraphInstantiateWithParams, _ptsz, (cudaGraphExec_t* executable, cudaGraph_t graph, cudaGraphInstantiateParams* options), (executable, graph, options), copied_graph(real(), graph, executable))
CUDA_HOOK(cudaGraphDestroy, (cudaGraph_t graph), (graph), destroy(note_graph_destroyed, graph, real))
CUDA_HOOK(cudaGraphExecDestroy, (cudaGraphExec_t executable), (executable), destroy(note_graph_destroyed, executable, real))
CUDA_HOOKS(cudaGraphLaunch, _ptsz, (cudaGraphExec_t executable, cudaStream_t stream), (executable, stream),
           then(on_stream(entry, stream, Effect::none, real), [&](Recorder& running) { note_graph_launched(running, executable, key(entry, stream)); }))
// clang-format on

// CUDA 11 gave this function two more parameters. They are passed on, so that its programs still
// run, which takes a definition under another C++ name.
DDPDIAG_EXPORT cudaError_t instantiate_graph(cudaGraphExec_t* executable, cudaGraph_t graph,
                                             void* flags, void* log,
                                             size_t log_size) __asm__("cudaGraphInstantiate");

cudaError_t instantiate_graph(cudaGraphExec_t* executable, cudaGraph_t graph, void* flags,
                              void* log, size_t log_size) {
  static constinit NextPerCaller found;
  const Entry entry{"cudaGraphInstantiate", DDPDIAG_CALLER};
  const auto next = found.get<decltype(&instantiate_graph)>(entry.function, entry.caller);
  if (next == nullptr) return cudaErrorSharedObjectSymbolNotFound;
  const cudaError_t result = next(executable, graph, flags, log, log_size);
  return checked(entry, copied_graph(result, graph, executable));
}
