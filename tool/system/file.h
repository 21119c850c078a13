// Descriptors and whole-file reads and writes.
#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace ddpdiag {

// A failure whose text is one sentence for the user.
class Error : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// "`what`: `strerror(errno)`".
Error errno_error(std::string_view what);

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_{fd} {}
  Descriptor(Descriptor&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// The first `limit` bytes of a regular or /proc file; nothing, with errno set, if it cannot be
// read. It never blocks on a FIFO or a device.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 16 << 20);

// False, with errno set, if not everything was written.
bool write_all(int fd, std::string_view bytes);

// Writes a new file whose name starts with `path`, and returns that name. Throws Error.
std::string write_file_beside(const std::string& path, std::string_view bytes);

// Replaces `path` in one step, or throws Error and leaves it as it was.
void write_file_atomically(const std::string& path, std::string_view bytes);

}  // namespace ddpdiag
