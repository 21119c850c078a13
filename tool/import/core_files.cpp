#include "tool/import/core_files.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <utility>

#include "tool/import/archive.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_unpacked_core = std::size_t{1} << 40;

bool is_plain_core(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::size_t type = offsetof(Elf64_Ehdr, e_type);
  return start.starts_with(ELFMAG) && start.size() >= type + 2 &&
         (start.substr(type, 2) == "\4\0"sv || start.substr(type, 2) == "\0\4"sv);
}

// Writing a large core takes long, and the process stood still from its beginning.
std::optional<Seconds> time_of_writing(int file) {
  struct statx status {};
  if (statx(file, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MTIME | STATX_BTIME, &status) != 0 ||
      !S_ISREG(status.stx_mode))
    return std::nullopt;
  const auto seconds = [](const statx_timestamp& time) {
    return static_cast<Seconds>(time.tv_sec) + 1e-9 * time.tv_nsec;
  };
  const Seconds changed = seconds(status.stx_mtime);
  const bool has_birth = (status.stx_mask & STATX_BTIME) != 0 && status.stx_btime.tv_sec > 0;
  return has_birth ? std::min(changed, seconds(status.stx_btime)) : changed;
}

// Most of a core is zeros, which become holes.
class SparseFile {
 public:
  SparseFile() {
    // /tmp is often held in memory.
    const char* given = std::getenv("TMPDIR");
    folder_ = given != nullptr && *given != '\0' ? given : "/var/tmp";
    std::string path = folder_ + "/ddpdiag-core-XXXXXX";
    file_ = Descriptor{mkostemp(path.data(), O_CLOEXEC)};
    struct statvfs space {};
    if (!file_ || unlink(path.c_str()) != 0 || fstatvfs(file_.get(), &space) != 0) fail();
    room_ = space.f_bavail / 10 * 9 * space.f_frsize;  // A job may be writing there too.
  }

  void append(std::string_view bytes) {
    if (bytes.size() > max_unpacked_core - size_)
      throw Error{fmt::format("it unpacks to more than {} TiB", max_unpacked_core >> 40)};
    static const std::string zeros(64 << 10, '\0');
    while (!bytes.empty()) {
      const std::string_view block = bytes.substr(0, zeros.size());
      if (!zeros.starts_with(block)) write(block);
      size_ += block.size();
      bytes.remove_prefix(block.size());
    }
  }

  Descriptor finish() && {
    if (ftruncate(file_.get(), static_cast<off_t>(size_)) != 0) fail();
    return std::move(file_);
  }

 private:
  void write(std::string_view block) {
    errno = ENOSPC;
    if (block.size() > room_ || lseek(file_.get(), static_cast<off_t>(size_), SEEK_SET) < 0 ||
        !write_all(file_.get(), block))
      fail();
    room_ -= block.size();
  }

  [[noreturn]] void fail() const {
    throw errno_error(fmt::format("cannot unpack it in {} (TMPDIR names another folder)", folder_));
  }

  std::string folder_;
  Descriptor file_;
  std::size_t size_ = 0;
  std::size_t room_ = 0;
};

}  // namespace

bool starts_like_core(std::string_view start) {
  if (!is_packed(start)) return is_plain_core(start);
  bool is_core = false;
  decompress([&] { return std::exchange(start, {}); },
             [&](std::string_view first) {
               is_core = is_plain_core(first);
               return false;
             });
  return is_core;
}

CoreFile open_core(const std::string& name, int source,
                   const std::function<std::string_view()>& next_piece) {
  CoreFile core{.name = name, .file = Descriptor{}, .written_at = time_of_writing(source)};
  std::string_view first = next_piece();
  if (core.written_at && is_plain_core(first)) {
    core.file = Descriptor{fcntl(source, F_DUPFD_CLOEXEC, 0)};
    if (!core.file) throw errno_error("cannot keep it open");
    return core;
  }
  SparseFile copy;
  core.is_cut_short =
      !decompress([&] { return first.empty() ? next_piece() : std::exchange(first, {}); },
                  [&](std::string_view piece) {
                    copy.append(piece);
                    return true;
                  });
  core.file = std::move(copy).finish();
  return core;
}

}  // namespace ddpdiag
