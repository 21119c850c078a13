// The runtime's functions that take a stream or imply the default one. This file is compiled
// twice: with CUDA_API_PER_THREAD_DEFAULT_STREAM, the header renames each to its _ptsz or _ptds
// twin.
#include <cstring>

#include "core/graph.h"
#include "core/memory.h"
#include "cudart/api.h"
#include "cudart/kernels.h"

using namespace device;

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define LAUNCH_KERNEL_HANDLE __cudaLaunchKernel_ptsz
#define DEFAULT_STREAM cudaStreamPerThread
#else
#define LAUNCH_KERNEL_HANDLE __cudaLaunchKernel
#define DEFAULT_STREAM cudaStreamLegacy
#endif

namespace {

std::shared_ptr<Stream> stream_of(cudaStream_t handle) {
  return Stream::from_handle(handle != nullptr ? handle : DEFAULT_STREAM);
}

void fill(void* address, int value, size_t size, cudaStream_t stream) {
  issue_task(*stream_of(stream), [=] { std::memset(address, value, size); });
}

void launch(const void* kernel, dim3 grid, void** arguments, cudaStream_t stream) {
  load_kernel(kernel);
  issue_task(*stream_of(stream), bind_kernel(kernel, grid, arguments));
}

cudaStreamCaptureStatus status_of(const std::shared_ptr<Capture>& capture) {
  return capture ? capture->status.load() : cudaStreamCaptureStatusNone;
}

}  // namespace

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call([&] { return stream_of(stream)->idle() ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call([&] { stream_of(stream)->synchronize(); });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return runtime_call([&] { required(priority) = stream_of(stream)->priority(); });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return runtime_call([&] { required(id) = stream_of(stream)->id(); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call([&] { event_of(event)->record(*stream_of(stream)); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return runtime_call([&] {
    if ((flags & cudaEventRecordExternal) == 0) return event_of(event)->record(*stream_of(stream));
    issue(*stream_of(stream), [held = event_of(event)](Stream& target) { held->record(target); });
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return runtime_call([&] {
    if ((flags & cudaEventWaitExternal) == 0) return event_of(event)->make_wait(*stream_of(stream));
    issue(*stream_of(stream),
          [held = event_of(event)](Stream& target) { held->make_wait(target); });
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return runtime_call([&] { issue_task(*stream_of(stream), [=] { function(data); }); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned /*flags*/) {
  return runtime_call([&] {
    require(!stream_of(stream)->capture(), cudaErrorStreamCaptureUnsupported);
    stream_of(stream)->enqueue([=] { callback(stream, cudaSuccess, data); });
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/) {
  return runtime_call([&] { copy(to, from, size, *stream_of(nullptr)); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return runtime_call([&] { copy_async(to, from, size, *stream_of(stream)); });
}

cudaError_t cudaMemset(void* address, int value, size_t size) {
  return runtime_call([&] {
    fill(address, value, size, nullptr);
    const auto allocation = find_allocation(address);
    if (!allocation || allocation->kind != Allocation::Kind::device) {
      stream_of(nullptr)->synchronize();
    }
  });
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
  return runtime_call([&] { fill(address, value, size, stream); });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 /*block*/, void** arguments,
                             size_t /*shared*/, cudaStream_t stream) {
  return runtime_call([&] { launch(kernel, grid, arguments, stream); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** arguments) {
  return runtime_call([&] {
    const cudaLaunchConfig_t& where = required(config);
    launch(kernel, where.gridDim, arguments, where.stream);
  });
}

// What nvcc 13 turns <<<...>>> into.
extern "C" cudaError_t LAUNCH_KERNEL_HANDLE(cudaKernel_t kernel, dim3 grid, dim3 /*block*/,
                                            void** arguments, size_t /*shared*/,
                                            cudaStream_t stream) {
  return runtime_call([&] { launch(kernel, grid, arguments, stream); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return runtime_call([&] { begin_capture(*stream_of(stream)); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call([&] {
    required(graph) = nullptr;
    *graph = end_capture(*stream_of(stream));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call([&] { required(status) = status_of(stream_of(stream)->capture()); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* dependency_count) {
  return runtime_call([&] {
    const auto capture = stream_of(stream)->capture();
    required(status) = status_of(capture);
    if (!capture) return;
    if (id != nullptr) *id = capture->id;
    if (graph != nullptr) *graph = capture->graph;
    if (dependencies != nullptr) *dependencies = nullptr;
    if (edges != nullptr) *edges = nullptr;
    if (dependency_count != nullptr) *dependency_count = 0;
  });
}

// A graph runs in the order of capture, so it has no use for dependencies.
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* /*nodes*/,
                                                const cudaGraphEdgeData* /*edges*/,
                                                size_t /*count*/, unsigned /*flags*/) {
  return runtime_call(
      [&] { require(stream_of(stream)->capture() != nullptr, cudaErrorIllegalState); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream) {
  return runtime_call([&] {
    const auto target = stream_of(stream);
    for (const Launch& captured : required(exec).launches) issue(*target, captured);
    // User objects outlive the launch, even if the graph is destroyed first.
    if (!exec->user_objects.empty()) issue_task(*target, [held = exec->user_objects] {});
  });
}
