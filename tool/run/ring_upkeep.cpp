#include "tool/run/ring_upkeep.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>

#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

Descriptor open_ring(const std::string& path) {
  return Descriptor{open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK)};
}

}  // namespace

void note_reaped(const std::string& folder, int pid, int wait_status) {
  const Descriptor file = open_ring(fmt::format("{}/{}{}", folder, pid, ring::suffix));
  ring::Header header{};
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      header.magic != ring::magic || header.version != ring::version || header.reaped.time != 0) {
    return;
  }
  const ring::LifeEvent reaped{static_cast<std::uint64_t>(monotonic_now() * 1e9), wait_status,
                               getpid()};
  [[maybe_unused]] const ssize_t written =
      pwrite(file.get(), &reaped, sizeof reaped, offsetof(ring::Header, reaped));
}

void trim_ring(const std::string& path, const ring::Header& header) {
  using ring::File;
  const Descriptor file = open_ring(path);
  const auto trim = [&](std::size_t offset, std::size_t item_size, std::uint64_t used,
                        std::uint64_t capacity) {
    if (used >= capacity) return;
    fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(offset + used * item_size),
              static_cast<off_t>((capacity - used) * item_size));
  };
  trim(offsetof(File, groups), sizeof(ring::Group), header.group_count, ring::group_capacity);
  trim(offsetof(File, text), 1, header.text_size, ring::text_capacity);
  trim(offsetof(File, frames), sizeof(ring::Frame), header.frame_count, ring::frame_capacity);
  trim(offsetof(File, calls), sizeof(ring::Call),
       std::min<std::uint64_t>(header.call_count, ring::call_capacity) + 1, ring::call_capacity);
}

}  // namespace ddpdiag
