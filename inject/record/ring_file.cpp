#include "inject/record/ring_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstdio>

#include "inject/record/primitives.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

char ring_folder[PATH_MAX];

// Raw system calls: libc's open and close are cancellation points, and these functions are
// noexcept.
class OpenFile {
 public:
  OpenFile(int folder, const char* name, int flags)
      : fd_{static_cast<int>(syscall(SYS_openat, folder, name,
                                     flags | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK, 0600))} {}
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() {
    if (fd_ >= 0) syscall(SYS_close, fd_);
  }

  [[nodiscard]] int fd() const { return fd_; }

  [[nodiscard]] bool is_private() const {
    struct stat status {};
    return fd_ >= 0 && fstat(fd_, &status) == 0 && status.st_uid == geteuid() &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  }

 private:
  int fd_;
};

// "<pid><middle><number><end>", without the stdio that a signal handler must not use.
class FileName {
 public:
  FileName(pid_t pid, std::string_view middle, std::uint64_t number = 0,
           std::string_view end = {}) {
    char* out = std::to_chars(text_, text_ + 16, pid).ptr;
    out = std::copy(middle.begin(), middle.end(), out);
    if (number != 0) out = std::to_chars(out, out + 24, number).ptr;
    std::copy(end.begin(), end.end(), out);
  }

  [[nodiscard]] const char* c_str() const { return text_; }

 private:
  char text_[72] = {};
};

// Any write past RLIMIT_FSIZE raises SIGXFSZ, even one inside a file that is longer already.
bool may_write_up_to(std::size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size;
}

// The last of a file system's room is the job's, also when no `run` is left to remove old rings.
bool has_room_to_spare(int fd) {
  constexpr std::uint64_t most_left = 256 << 20;
  struct statvfs space {};
  if (fstatvfs(fd, &space) != 0) return true;
  const std::uint64_t left =
      std::min<std::uint64_t>(space.f_blocks * space.f_frsize / 4, most_left);
  return space.f_blocks == 0 || space.f_bavail * space.f_frsize >= left + sizeof(ring::File);
}

// Returns 0 or an errno. Touching a page that the file system cannot back would raise SIGBUS.
int reserve(int fd) {
  if (!may_write_up_to(sizeof(ring::File))) return EFBIG;
  if (!has_room_to_spare(fd)) return ENOSPC;
  int error = EINTR;
  for (int tries = 0; error == EINTR && tries < 100; ++tries) {
    error = posix_fallocate(fd, 0, sizeof(ring::File));
  }
  return error;
}

ring::File* map_new_file(int folder, const FileName& name) {
  const OpenFile file{folder, name.c_str(), O_RDWR | O_CREAT | O_EXCL};
  if (file.fd() < 0) return nullptr;
  errno = reserve(file.fd());
  if (errno != 0) return nullptr;
  void* memory =
      mmap(nullptr, sizeof(ring::File), PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
  return memory == MAP_FAILED ? nullptr : static_cast<ring::File*>(memory);
}

}  // namespace

void set_ring_folder(const char* path) noexcept {
  copy_text(ring_folder, path != nullptr ? path : "");
}

ring::File* create_ring_file() noexcept {
  if (ring_folder[0] == '\0') return nullptr;
  const KeptErrno kept;
  const OpenFile folder{AT_FDCWD, ring_folder, O_RDONLY | O_DIRECTORY};
  if (!folder.is_private()) return nullptr;
  const pid_t pid = getpid();
  const FileName name{pid, ring::suffix};
  renameat(folder.fd(), name.c_str(), folder.fd(), FileName{pid, "-", now(), ring::suffix}.c_str());
  if (ring::File* file = map_new_file(folder.fd(), name)) return file;

  const FileName failure{pid, ring::failure_infix, static_cast<std::uint64_t>(errno)};
  unlinkat(folder.fd(), name.c_str(), 0);
  const OpenFile marker{folder.fd(), failure.c_str(), O_WRONLY | O_CREAT | O_EXCL};
  return nullptr;
}

void note_in_ring_of(pid_t pid, ring::LifeEvent ring::Header::*event, int value) noexcept {
  if (ring_folder[0] == '\0') return;
  const KeptErrno kept;
  const OpenFile folder{AT_FDCWD, ring_folder, O_RDONLY | O_DIRECTORY};
  if (!folder.is_private()) return;
  const OpenFile file{folder.fd(), FileName{pid, ring::suffix}.c_str(), O_RDWR};
  ring::Header header{};
  if (!file.is_private() || !may_write_up_to(sizeof header) ||
      syscall(SYS_pread64, file.fd(), &header, sizeof header, 0) != sizeof header) {
    return;
  }
  // A ring that was reaped belongs to an earlier holder of this pid.
  if (header.magic != ring::magic || header.version != ring::version || header.reaped.time != 0 ||
      (header.*event).time != 0) {
    return;
  }
  const ring::LifeEvent happened{now(), value, getpid()};
  const auto offset = reinterpret_cast<char*>(&(header.*event)) - reinterpret_cast<char*>(&header);
  syscall(SYS_pwrite64, file.fd(), &happened, sizeof happened, offset);
}

}  // namespace ddpdiag::inject
