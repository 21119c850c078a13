#include "tool/run/ring_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <ctime>
#include <filesystem>

namespace ddpdiag {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view name_prefix = "ddpdiag-rings-";
constexpr std::time_t kept_seconds = 24 * 3600;

bool has_room_to_spare(const char* folder) {
  constexpr std::uint64_t enough = 1ULL << 30;
  struct statvfs space {};
  return statvfs(folder, &space) == 0 && access(folder, W_OK | X_OK) == 0 &&
         static_cast<std::uint64_t>(space.f_bavail) * space.f_frsize >= enough;
}

Descriptor open_folder(const fs::path& path) {
  return Descriptor{open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
}

// Its job may have outlived `run`, and `attach` can still use its rings.
bool has_living_process(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator ring{folder, error}, end; !error && ring != end;
       ring.increment(error)) {
    const int pid = std::atoi(ring->path().filename().c_str());
    if (pid > 0 && kill(pid, 0) == 0) return true;
  }
  return false;
}

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && value[0] != '\0' ? value : otherwise;
}

}  // namespace

std::string ring_folder_parent() {
  const std::string usual =
      has_room_to_spare("/dev/shm") ? "/dev/shm" : variable_or("TMPDIR", "/tmp");
  return fs::absolute(variable_or("DDPDIAG_TMPDIR", usual.c_str()));
}

std::vector<std::string> abandoned_ring_folders() {
  std::vector<std::string> kept;
  std::error_code error;
  for (fs::directory_iterator entry{ring_folder_parent(), error}, end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(name_prefix)) continue;
    const Descriptor folder = open_folder(entry->path());
    struct stat status {};
    // A shared lock, so that two who look at once do not take each other for the owner.
    if (!folder || fstat(folder.get(), &status) != 0 || status.st_uid != geteuid() ||
        flock(folder.get(), LOCK_SH | LOCK_NB) != 0) {
      continue;
    }
    if (std::time(nullptr) - status.st_mtime > kept_seconds && !has_living_process(entry->path())) {
      std::error_code ignored;
      fs::remove_all(entry->path(), ignored);
    } else {
      kept.push_back(entry->path());
    }
  }
  return kept;
}

RingFolder::RingFolder() {
  const std::string parent = ring_folder_parent();
  abandoned_ring_folders();
  path_ = fmt::format("{}/{}XXXXXX", parent, name_prefix);
  if (mkdtemp(path_.data()) == nullptr)
    throw errno_error(fmt::format("cannot make a folder for the rings in {}", parent));
  lock_ = open_folder(path_);
  flock(lock_.get(), LOCK_EX);
}

RingFolder::~RingFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace ddpdiag
