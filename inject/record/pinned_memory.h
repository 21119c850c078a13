// The host memory that the CUDA runtime has pinned. An asynchronous copy to it only queues, while
// one to any other memory waits for its stream. Asking the driver would take its lock.
#pragma once

#include <cstddef>

namespace ddpdiag::inject {

void note_pinned(const void* start, std::size_t size) noexcept;
void note_unpinned(const void* start) noexcept;

// True of any address once more blocks were pinned at a time than can be kept.
bool may_be_pinned(const void* address) noexcept;

}  // namespace ddpdiag::inject
