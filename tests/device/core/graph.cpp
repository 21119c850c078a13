#include "core/graph.h"

#include <utility>

#include "core/process.h"

namespace device {

void Capture::invalidate() {
  auto active = cudaStreamCaptureStatusActive;
  status.compare_exchange_strong(active, cudaStreamCaptureStatusInvalidated);
}

void begin_capture(Stream& stream) {
  static std::atomic<unsigned long long> captures{0};
  require(stream.kind() != Stream::Kind::legacy, cudaErrorStreamCaptureUnsupported);
  require(!stream.capture(), cudaErrorIllegalState);
  auto capture = std::make_shared<Capture>();
  capture->id = ++captures;
  capture->origin = &stream;
  capture->graph = new CUgraph_st;
  stream.join(std::move(capture));
}

cudaGraph_t end_capture(Stream& stream) {
  const auto capture = stream.capture();
  require(capture != nullptr, cudaErrorIllegalState);
  require(capture->origin == &stream, cudaErrorStreamCaptureUnmatched);
  const std::lock_guard lock{capture->mutex};
  std::unique_ptr<CUgraph_st> graph{std::exchange(capture->graph, nullptr)};
  const auto status = capture->status.exchange(cudaStreamCaptureStatusNone);
  require(status == cudaStreamCaptureStatusActive, cudaErrorStreamCaptureInvalidated);
  return graph.release();
}

void issue(Stream& stream, Launch launch) {
  const auto capture = stream.capture();
  if (!capture) return launch(stream);
  const std::lock_guard lock{capture->mutex};
  require(capture->status == cudaStreamCaptureStatusActive, cudaErrorStreamCaptureInvalidated);
  capture->graph->launches.push_back(std::move(launch));
}

void issue_task(Stream& stream, Task task) {
  issue(stream, [task = std::move(task)](Stream& target) { target.enqueue(task); });
}

}  // namespace device
