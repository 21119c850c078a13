// A CUDA stream: a queue of host functions that one thread runs in order.
#pragma once

#include <driver_types.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace device {

class Stream;
struct Capture;

// What the device does. An empty task is a kernel whose result is not simulated.
using Task = std::function<void()>;

// A position in a stream. One made by default has always been reached.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;

  [[nodiscard]] bool reached() const;
  void wait() const;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // The legacy default stream and the blocking streams of a device wait for each other.
  enum class Kind { legacy, blocking, non_blocking };

  static std::shared_ptr<Stream> create(Kind kind, int priority = 0);
  // Accepts the default handles too, which mean a stream of the current device.
  static std::shared_ptr<Stream> from_handle(cudaStream_t handle);

  Stream(int device, Kind kind, int priority);

  // Returns the position after the task. Blocks only while the launch queue is full.
  Marker enqueue(Task task, std::vector<Marker> after = {});
  [[nodiscard]] bool idle();
  void synchronize();
  // The stream's thread ends once the queued work is done.
  void close();

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int priority() const { return priority_; }
  Marker tail();

  // The capture in progress that this stream is part of, if any.
  std::shared_ptr<Capture> capture();
  void join(std::shared_ptr<Capture> capture);

 private:
  friend struct Marker;
  struct Work {
    Task task;
    std::vector<Marker> after;
  };

  std::vector<Marker> implicit_dependencies() const;
  void refuse_while_capturing();
  void run();
  void await_finished(std::unique_lock<std::mutex>& lock, uint64_t position);

  const uint64_t id_;
  const int device_;
  const Kind kind_;
  const int priority_;

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable work_finished_;
  std::deque<Work> queue_;
  uint64_t enqueued_ = 0;
  uint64_t finished_ = 0;
  bool running_ = false;
  bool closed_ = false;
  std::shared_ptr<Capture> capture_;
};

void synchronize_device(int device);

}  // namespace device

struct CUstream_st {
  std::shared_ptr<device::Stream> stream;
};
