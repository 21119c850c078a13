// Small wrappers that keep the simulated device's tests to the calls that they are about.
#pragma once

#include <doctest/doctest.h>
#include <nccl.h>

#include <functional>
#include <future>
#include <thread>
#include <vector>

using Ints = std::vector<int>;

#define CUDA_OK(call) REQUIRE_EQ(call, cudaSuccess)
#define NCCL_OK(call) REQUIRE_EQ(call, ncclSuccess)

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  CUDA_OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  CUDA_OK(cudaEventCreate(&event));
  return event;
}

// Device memory is host memory here, so tests read and write it directly.
inline int* on_device(const Ints& values) {
  int* memory = nullptr;
  CUDA_OK(cudaMalloc(&memory, values.size() * sizeof(int)));
  std::copy(values.begin(), values.end(), memory);
  return memory;
}

// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) {
    const auto wait = [](void* opened) {
      const std::unique_ptr<std::future<void>> owned{static_cast<std::future<void>*>(opened)};
      owned->wait();
    };
    CUDA_OK(cudaLaunchHostFunc(stream, wait, new std::future<void>{opened_.get_future()}));
  }

  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

// Gives work that is able to finish its chance, by passing much more through another stream.
inline void let_the_device_run() {
  cudaStream_t witness = new_stream();
  for (int round = 0; round < 500; ++round) {
    cudaLaunchHostFunc(
        witness, [](void*) { std::this_thread::yield(); }, nullptr);
    cudaStreamSynchronize(witness);
  }
  CUDA_OK(cudaStreamDestroy(witness));
}

inline bool is_stuck(cudaStream_t stream) {
  let_the_device_run();
  return cudaStreamQuery(stream) == cudaErrorNotReady;
}

// Whether the call returns only after `release` has run.
inline bool blocks_until(const std::function<void()>& call, const std::function<void()>& release) {
  const auto returned = std::async(std::launch::async, call);
  let_the_device_run();
  const bool blocked = returned.wait_for(std::chrono::seconds{0}) != std::future_status::ready;
  release();
  return blocked;
}
