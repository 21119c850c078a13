// Translates the records of a ring into the model, checking every index that it follows.
#pragma once

#include "tool/collect/ring/ring_image.h"
#include "tool/collect/ring/ring_reader.h"

namespace ddpdiag {

inline Seconds seconds_of(std::uint64_t nanoseconds) {
  return static_cast<Seconds>(nanoseconds) * 1e-9;
}

// Fills the trace, the threads and the native sites. Needs the process's directory.
void read_trace(const RingImage& image, RecordedProcess& recorded);

}  // namespace ddpdiag
