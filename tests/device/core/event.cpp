#include "core/event.h"

#include <utility>

#include "core/graph.h"
#include "core/process.h"

namespace device {

void Event::record(Stream& stream) {
  Record record;
  record.capture = stream.capture();
  if (!record.capture) {
    Task stamp;
    if (timed_) {
      record.time = std::make_shared<Clock::time_point>();
      stamp = [time = record.time] { *time = Clock::now(); };
    }
    record.marker = stream.enqueue(std::move(stamp));
  }
  const std::lock_guard lock{mutex_};
  record_ = std::move(record);
}

void Event::make_wait(Stream& stream) const {
  const Record record = latest();
  const auto own_capture = stream.capture();
  if (record.capture && record.capture->status != cudaStreamCaptureStatusNone) {
    // A graph replays in the order of capture, which already satisfies this dependency.
    require(!own_capture || own_capture == record.capture, cudaErrorStreamCaptureMerge);
    require(stream.kind() != Stream::Kind::legacy, cudaErrorStreamCaptureImplicit);
    stream.join(record.capture);
  } else if (own_capture) {
    if (record.marker.reached()) return;
    own_capture->invalidate();
    throw Error{cudaErrorStreamCaptureIsolation};
  } else {
    stream.enqueue({}, {record.marker});
  }
}

bool Event::complete() const { return latest_outside_capture().marker.reached(); }

void Event::synchronize() const { latest_outside_capture().marker.wait(); }

float Event::milliseconds_since(const Event& start) const {
  const Record from = start.latest_outside_capture();
  const Record to = latest_outside_capture();
  require(from.time && to.time, cudaErrorInvalidResourceHandle);
  require(from.marker.reached() && to.marker.reached(), cudaErrorNotReady);
  return std::chrono::duration<float, std::milli>{*to.time - *from.time}.count();
}

Event::Record Event::latest() const {
  const std::lock_guard lock{mutex_};
  return record_;
}

Event::Record Event::latest_outside_capture() const {
  Record record = latest();
  if (record.capture) {
    record.capture->invalidate();
    throw Error{cudaErrorCapturedEvent};
  }
  return record;
}

}  // namespace device
