// Stream capture. A graph is the list of calls that were captured, and launching it makes them
// again, one after the other, on the launching stream.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/stream.h"

namespace device {

// One call's effect on a stream. It runs on the calling thread: at once, or at each graph launch.
using Launch = std::function<void(Stream&)>;

struct Graph {
  std::vector<Launch> launches;
  std::vector<std::shared_ptr<void>> user_objects;
};

struct Capture {
  void invalidate();

  unsigned long long id = 0;
  const Stream* origin = nullptr;
  std::atomic<cudaStreamCaptureStatus> status{cudaStreamCaptureStatusActive};
  std::mutex mutex;
  cudaGraph_t graph = nullptr;  // the caller's once the capture has ended
};

void begin_capture(Stream& stream);
cudaGraph_t end_capture(Stream& stream);

// Runs the launch, or adds it to the graph if the stream is being captured.
void issue(Stream& stream, Launch launch);
void issue_task(Stream& stream, Task task);

}  // namespace device

struct CUgraph_st : device::Graph {};
struct CUgraphExec_st : device::Graph {};
