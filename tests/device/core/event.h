// A CUDA event: the position in a stream, or in a capture, at which it was last recorded.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include "core/stream.h"

namespace device {

class Event {
 public:
  explicit Event(bool timed = false) : timed_{timed} {}

  void record(Stream& stream);
  // Later work on the stream waits for the record that is the latest now.
  void make_wait(Stream& stream) const;

  // An event that was never recorded is complete.
  [[nodiscard]] bool complete() const;
  void synchronize() const;
  [[nodiscard]] float milliseconds_since(const Event& start) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Record {
    Marker marker;
    std::shared_ptr<Clock::time_point> time;
    std::shared_ptr<Capture> capture;
  };

  Record latest() const;
  Record latest_outside_capture() const;

  const bool timed_;
  mutable std::mutex mutex_;
  Record record_;
};

}  // namespace device

struct CUevent_st {
  std::shared_ptr<device::Event> event;  // shared with the graphs that record it
};
