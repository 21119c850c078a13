#include "tool/run/ring_upkeep.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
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

std::uint64_t trim_ring(const std::string& path, std::uint64_t inode, const ring::Header& header) {
  using ring::File;
  const Descriptor file = open_ring(path);
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_ino != inode) return sizeof(File);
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
  trim(offsetof(File, timings), sizeof(ring::Timing),
       std::min<std::uint64_t>(header.call_count, ring::call_capacity) + 1, ring::call_capacity);
  constexpr std::uint64_t block_size = 512;
  fstat(file.get(), &status);
  return std::max<std::uint64_t>(status.st_blocks, 1) * block_size;
}

void remove_ring(const std::string& path, std::uint64_t inode) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0 && status.st_ino == inode) unlink(path.c_str());
}

}  // namespace ddpdiag
