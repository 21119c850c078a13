#include "tool/system/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace ddpdiag {

Error errno_error(std::string_view what) {
  return Error{fmt::format("{}: {}", what, std::strerror(errno))};
}

Descriptor::~Descriptor() {
  const int saved = errno;
  if (fd_ >= 0) close(fd_);
  errno = saved;
}

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  // Opening a FIFO would wake a process that waits for its other end.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return std::nullopt;
  }
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
  if (!file) return std::nullopt;
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (bytes.size() < limit) {
    const ssize_t got =
        read(file.get(), chunk.data(), std::min(chunk.size(), limit - bytes.size()));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) bytes.append(chunk.data(), got);
  }
  return bytes;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

std::string write_file_beside(const std::string& path, std::string_view bytes) {
  // Not the pid: hosts that share a folder repeat pids.
  std::uint64_t unique = 0;
  if (getrandom(&unique, sizeof unique, 0) < 0) unique = getpid();
  std::string temporary = fmt::format("{}.{:x}.tmp", path, unique);
  const Descriptor file{open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  if (file && write_all(file.get(), bytes) && fsync(file.get()) == 0) return temporary;
  const int cause = errno;
  if (file) unlink(temporary.c_str());
  errno = cause;
  throw errno_error(fmt::format("cannot write {}", path));
}

void write_file_atomically(const std::string& path, std::string_view bytes) {
  const std::string temporary = write_file_beside(path, bytes);
  if (rename(temporary.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  unlink(temporary.c_str());
  errno = cause;
  throw errno_error(fmt::format("cannot write {}", path));
}

}  // namespace ddpdiag
