#include "core/stream.h"

#include <pthread.h>

#include <atomic>
#include <map>
#include <thread>
#include <utility>

#include "core/graph.h"
#include "core/process.h"

namespace device {
namespace {

// A GPU holds about this many launches before the host has to wait.
constexpr uint64_t kLaunchQueueDepth = 1024;

std::atomic<uint64_t> streams_created{0};
thread_local bool is_stream_thread = false;

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Stream>> streams;
  // A subset, kept apart because every launch looks at it and PyTorch pools many of the others.
  std::vector<std::weak_ptr<Stream>> blocking_and_legacy;

  void add(const std::shared_ptr<Stream>& stream) {
    const std::lock_guard lock{mutex};
    streams.push_back(stream);
    if (stream->kind() != Stream::Kind::non_blocking) blocking_and_legacy.push_back(stream);
  }

  std::vector<Marker> tails(std::vector<std::weak_ptr<Stream>>& list, int device) {
    const std::lock_guard lock{mutex};
    std::erase_if(list, [](const auto& entry) { return entry.expired(); });
    std::vector<Marker> found;
    for (const auto& entry : list) {
      const auto stream = entry.lock();
      if (stream && stream->device() == device) found.push_back(stream->tail());
    }
    return found;
  }
};

// One default stream for each device, made on first use.
class DefaultStreams {
 public:
  ~DefaultStreams() {
    if (forked_after_initialize()) return;  // a thread that is gone may hold their locks
    for (const auto& [device, stream] : streams_) stream->close();
  }

  std::shared_ptr<Stream> get(Stream::Kind kind) {
    const std::lock_guard lock{mutex_};
    auto& stream = streams_[current_device()];
    if (!stream) stream = Stream::create(kind);
    return stream;
  }

 private:
  std::mutex mutex_;
  std::map<int, std::shared_ptr<Stream>> streams_;
};

}  // namespace

bool Marker::reached() const {
  if (!stream) return true;
  const std::lock_guard lock{stream->mutex_};
  return stream->finished_ >= position;
}

void Marker::wait() const {
  if (!stream) return;
  std::unique_lock lock{stream->mutex_};
  stream->await_finished(lock, position);
}

Stream::Stream(int device, Kind kind, int priority)
    : id_{++streams_created}, device_{device}, kind_{kind}, priority_{priority} {}

void Stream::await_finished(std::unique_lock<std::mutex>& lock, uint64_t position) {
  while (finished_ < position) {
    if (!is_stream_thread) {
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
    } else {
      work_finished_.wait(lock);
    }
  }
}

std::shared_ptr<Stream> Stream::create(Kind kind, int priority) {
  auto stream = std::make_shared<Stream>(use_current_device(), kind, priority);
  immortal<Registry>().add(stream);
  return stream;
}

std::shared_ptr<Stream> Stream::from_handle(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    return immortal<DefaultStreams>().get(Kind::legacy);
  }
  if (handle == cudaStreamPerThread) {
    thread_local DefaultStreams per_thread;
    return per_thread.get(Kind::blocking);
  }
  return handle->stream;
}

std::vector<Marker> Stream::implicit_dependencies() const {
  if (kind_ == Kind::non_blocking) return {};
  auto& registry = immortal<Registry>();
  auto tails = registry.tails(registry.blocking_and_legacy, device_);
  std::erase_if(tails, [&](const Marker& tail) { return tail.stream->kind_ == kind_; });
  return tails;
}

Marker Stream::enqueue(Task task, std::vector<Marker> after) {
  for (Marker& marker : implicit_dependencies()) after.push_back(std::move(marker));
  std::erase_if(after, [](const Marker& marker) { return marker.reached(); });

  std::unique_lock lock{mutex_};
  const bool nothing_to_do = !task && after.empty() && finished_ == enqueued_;
  if (nothing_to_do) return {};  // most kernels: spare them a switch of threads
  while (enqueued_ - finished_ >= kLaunchQueueDepth) await_finished(lock, finished_ + 1);
  queue_.push_back({std::move(task), std::move(after)});
  if (!std::exchange(running_, true)) std::thread{&Stream::run, shared_from_this()}.detach();
  work_arrived_.notify_one();
  return {shared_from_this(), ++enqueued_};
}

void Stream::run() {
  pthread_setname_np(pthread_self(), "device-stream");
  is_stream_thread = true;
  std::unique_lock lock{mutex_};
  while (true) {
    work_arrived_.wait(lock, [&] { return closed_ || !queue_.empty(); });
    if (queue_.empty()) break;
    {
      const Work work = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      for (const Marker& marker : work.after) marker.wait();
      if (work.task) work.task();
    }
    lock.lock();
    ++finished_;
    work_finished_.notify_all();
  }
  running_ = false;
}

Marker Stream::tail() {
  const std::lock_guard lock{mutex_};
  return {shared_from_this(), enqueued_};
}

void Stream::refuse_while_capturing() {
  if (const auto active = capture()) {
    active->invalidate();
    throw Error{cudaErrorStreamCaptureUnsupported};
  }
}

bool Stream::idle() {
  refuse_while_capturing();
  return tail().reached();
}

void Stream::synchronize() {
  refuse_while_capturing();
  if (kind_ == Kind::legacy) {
    for (const Marker& marker : implicit_dependencies()) marker.wait();
  }
  tail().wait();
}

void Stream::close() {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  work_arrived_.notify_one();
}

std::shared_ptr<Capture> Stream::capture() {
  const std::lock_guard lock{mutex_};
  if (capture_ && capture_->status == cudaStreamCaptureStatusNone) capture_.reset();
  return capture_;
}

void Stream::join(std::shared_ptr<Capture> capture) {
  const std::lock_guard lock{mutex_};
  capture_ = std::move(capture);
}

void synchronize_device(int device) {
  auto& registry = immortal<Registry>();
  for (const Marker& tail : registry.tails(registry.streams, device)) tail.wait();
}

}  // namespace device
