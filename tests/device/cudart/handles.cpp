// The runtime's functions that make and destroy streams, events and graphs, and ask about events.
#include <utility>

#include "core/graph.h"
#include "cudart/api.h"

using namespace device;

// The references that the application holds; each graph holds one more.
struct CUuserObject_st {
  std::shared_ptr<void> object;
  std::atomic<unsigned> references;
};

namespace {

void create_stream(cudaStream_t* handle, unsigned flags, int priority) {
  const bool blocking = (flags & cudaStreamNonBlocking) == 0;
  const auto kind = blocking ? Stream::Kind::blocking : Stream::Kind::non_blocking;
  cudaStream_t& result = required(handle);
  result = new CUstream_st{Stream::create(kind, priority)};
}

void create_event(cudaEvent_t* handle, unsigned flags) {
  use_current_device();
  cudaEvent_t& result = required(handle);
  result = new CUevent_st{std::make_shared<Event>((flags & cudaEventDisableTiming) == 0)};
}

void instantiate(cudaGraphExec_t* handle, cudaGraph_t graph) {
  cudaGraphExec_t& result = required(handle);
  result = new CUgraphExec_st{{required(graph)}};
}

void release_references(cudaUserObject_t handle, unsigned count) {
  if ((required(handle).references -= count) == 0) delete handle;
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return runtime_call([&] { create_stream(stream, cudaStreamDefault, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtime_call([&] { create_stream(stream, flags, 0); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return runtime_call([&] { create_stream(stream, flags, priority); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call([&] {
    require(stream != nullptr && stream != cudaStreamLegacy && stream != cudaStreamPerThread,
            cudaErrorInvalidResourceHandle);
    stream->stream->close();
    delete stream;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return runtime_call([&] { create_event(event, cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call([&] { create_event(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call([&] {
    require(event != nullptr, cudaErrorInvalidResourceHandle);
    delete event;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(
      [&] { return event_of(event)->complete() ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call([&] { event_of(event)->synchronize(); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call([&] { required(ms) = event_of(end)->milliseconds_since(*event_of(start)); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  return runtime_call([&] { std::swap(current, required(mode)); });
}

// Nodes can be counted but have no handles.
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return runtime_call([&] {
    require(nodes == nullptr, cudaErrorNotSupported);
    required(count) = required(graph).launches.size();
  });
}

// The node comes after all that the graph holds so far, which satisfies any dependency on those.
cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                        const cudaGraphNode_t* /*dependencies*/, size_t /*count*/,
                                        cudaEvent_t event) {
  return runtime_call([&] {
    required(node) = nullptr;
    required(graph).launches.emplace_back(
        [held = event_of(event)](Stream& target) { held->record(target); });
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return runtime_call([&] { instantiate(exec, graph); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return runtime_call([&] { instantiate(exec, graph); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call([&] { delete &required(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) {
  return runtime_call([&] { delete &required(exec); });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* handle, void* object, cudaHostFn_t destroy,
                                 unsigned references, unsigned /*flags*/) {
  return runtime_call([&] {
    cudaUserObject_t& result = required(handle);
    result = new CUuserObject_st{{object, destroy}, references};
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t handle, unsigned count) {
  return runtime_call([&] { release_references(handle, count); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t handle, unsigned count,
                                      unsigned flags) {
  return runtime_call([&] {
    required(graph).user_objects.push_back(required(handle).object);
    if ((flags & cudaGraphUserObjectMove) != 0) release_references(handle, count);
  });
}
