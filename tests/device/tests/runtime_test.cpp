// The CUDA runtime's stand-in: what waits for what, and what blocks the caller.
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support.h"

extern "C" cudaError_t cudaStreamQuery_ptsz(cudaStream_t stream);

namespace {

void count_on(cudaStream_t stream, int& counter) {
  CUDA_OK(cudaLaunchHostFunc(
      stream, [](void* number) { ++*static_cast<int*>(number); }, &counter));
}

}  // namespace

TEST_CASE("there are eight devices, and each thread chooses its own") {
  CUDA_OK(cudaSetDevice(7));
  CHECK(cudaSetDevice(8) == cudaErrorInvalidDevice);
  CHECK(cudaGetLastError() == cudaErrorInvalidDevice);
  CHECK(cudaGetLastError() == cudaSuccess);
  int other = -1;
  std::thread{[&] { cudaGetDevice(&other); }}.join();
  CHECK(other == 0);
  CUDA_OK(cudaSetDevice(0));
}

TEST_CASE("an event is complete until recorded, and then follows its latest record") {
  cudaStream_t held = new_stream();
  cudaEvent_t event = new_event();
  CHECK(cudaEventQuery(event) == cudaSuccess);
  const Gate gate{held};
  CUDA_OK(cudaEventRecord(event, held));
  CHECK(cudaEventQuery(event) == cudaErrorNotReady);
  CUDA_OK(cudaEventRecord(event, new_stream()));
  CUDA_OK(cudaEventSynchronize(event));
  CHECK(is_stuck(held));
}

TEST_CASE("a stream waits for the record that was the latest when it was told to") {
  cudaStream_t held = new_stream();
  cudaStream_t waiting = new_stream();
  cudaEvent_t event = new_event();
  Gate gate{held};
  CUDA_OK(cudaEventRecord(event, held));
  CUDA_OK(cudaStreamWaitEvent(waiting, event));
  CUDA_OK(cudaEventRecord(event, new_stream()));
  CHECK(is_stuck(waiting));
  gate.open();
  CUDA_OK(cudaStreamSynchronize(waiting));
}

TEST_CASE("the legacy stream holds up blocking streams only") {
  cudaStream_t blocking = new_stream(cudaStreamDefault);
  cudaStream_t independent = new_stream();
  int ran = 0;
  Gate gate{nullptr};
  count_on(blocking, ran);
  count_on(independent, ran);
  CUDA_OK(cudaStreamSynchronize(independent));
  CHECK(is_stuck(blocking));
  gate.open();
  CUDA_OK(cudaDeviceSynchronize());
  CHECK(ran == 2);
}

TEST_CASE("in the _ptsz functions, stream 0 is the calling thread's own") {
  const Gate gate{cudaStreamPerThread};
  CHECK(cudaStreamQuery_ptsz(nullptr) == cudaErrorNotReady);
  CHECK(std::async(std::launch::async, cudaStreamQuery_ptsz, nullptr).get() == cudaSuccess);
}

TEST_CASE("copies from pageable memory are staged, and copies to it block") {
  cudaStream_t stream = new_stream();
  int* memory = on_device({0});
  int value = 5;
  Gate gate{stream};
  CUDA_OK(cudaMemcpyAsync(memory, &value, sizeof value, cudaMemcpyHostToDevice, stream));
  value = 0;
  CHECK(blocks_until(
      [&] { cudaMemcpyAsync(&value, memory, sizeof value, cudaMemcpyDeviceToHost, stream); },
      [&] { gate.open(); }));
  CHECK(value == 5);
}

TEST_CASE("a copy to pinned memory returns at once") {
  cudaStream_t stream = new_stream();
  int* pinned = nullptr;
  CUDA_OK(cudaMallocHost(&pinned, sizeof(int)));
  Gate gate{stream};
  CUDA_OK(cudaMemcpyAsync(pinned, on_device({5}), sizeof(int), cudaMemcpyDeviceToHost, stream));
  CHECK(*pinned == 0);
  gate.open();
  CUDA_OK(cudaStreamSynchronize(stream));
  CHECK(*pinned == 5);
}

TEST_CASE("cudaFree waits for every stream of the device") {
  int* memory = on_device({0});
  Gate gate{new_stream()};
  CHECK(blocks_until([&] { cudaFree(memory); }, [&] { gate.open(); }));
  CHECK(cudaFree(memory) == cudaErrorInvalidValue);
}

TEST_CASE("launches block once the queue is full") {
  cudaStream_t stream = new_stream();
  Gate gate{stream};
  const auto launch = [&] { cudaLaunchKernel(&gate, {}, {}, nullptr, 0, stream); };
  for (int queued = 1; queued < 1024; ++queued) launch();
  CHECK(blocks_until(launch, [&] { gate.open(); }));
}

TEST_CASE("captured work, a forked stream's too, runs at each launch and not before") {
  cudaStream_t origin = new_stream();
  cudaStream_t branch = new_stream();
  cudaEvent_t event = new_event();
  int ran = 0;
  CUDA_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  CUDA_OK(cudaEventRecord(event, origin));
  CUDA_OK(cudaStreamWaitEvent(branch, event));
  count_on(branch, ran);
  CUDA_OK(cudaEventRecord(event, branch));
  CUDA_OK(cudaStreamWaitEvent(origin, event));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  CUDA_OK(cudaStreamEndCapture(origin, &graph));
  CUDA_OK(cudaGraphInstantiate(&exec, graph));
  CUDA_OK(cudaGraphDestroy(graph));
  CUDA_OK(cudaStreamSynchronize(branch));
  CHECK(ran == 0);
  for (int launch = 0; launch < 3; ++launch) CUDA_OK(cudaGraphLaunch(exec, origin));
  CUDA_OK(cudaStreamSynchronize(origin));
  CHECK(ran == 3);
}

TEST_CASE("synchronizing a capturing stream spoils the capture") {
  cudaStream_t stream = new_stream();
  CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated);
  CUDA_OK(cudaStreamSynchronize(stream));
}

TEST_CASE("CUDA fails in a child forked after its first use") {
  CUDA_OK(cudaDeviceSynchronize());
  const pid_t child = fork();
  if (child == 0) _exit(cudaDeviceSynchronize() == cudaErrorInitializationError ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a function that is not simulated fails") {
  cudaIpcMemHandle_t handle{};
  CHECK(cudaIpcGetMemHandle(&handle, nullptr) == cudaErrorNotSupported);
}
