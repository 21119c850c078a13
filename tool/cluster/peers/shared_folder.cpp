#include "tool/cluster/peers/shared_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"
#include "tool/system/deadline.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr Seconds server_patience = 2;
constexpr std::size_t max_file_bytes = 256 << 20;

// Each after a slash.
std::string names_in(const std::string& folder) {
  std::string names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && !name.ends_with(".tmp")) names += '/' + name;
  }
  return names;
}

}  // namespace

bool SharedFolder::open() const {
  mkdir(path_.c_str(), 0700);
  struct stat status {};
  if (lstat(path_.c_str(), &status) != 0) return false;
  // NFS gives root's files to nobody.
  constexpr uid_t nobody = 65534;
  const bool is_own = status.st_uid == geteuid() || (geteuid() == 0 && status.st_uid == nobody);
  return S_ISDIR(status.st_mode) && is_own && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool SharedFolder::make_folder(const std::string& name) const {
  return mkdir((path_ + '/' + name).c_str(), 0700) == 0;
}

bool SharedFolder::post(const std::string& name, std::string_view content) const {
  try {
    write_file_atomically(path_ + '/' + name, content);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::optional<std::string> SharedFolder::read(const std::string& name) const {
  return read_file(path_ + '/' + name, max_file_bytes);
}

std::set<std::string> SharedFolder::list(const std::string& folder) {
  if (monotonic_now() < retry_at_) return {};
  const auto names =
      within(server_patience, [path = path_ + '/' + folder] { return names_in(path); });
  if (!names) {
    retry_at_ = monotonic_now() + (retry_pause_ *= 2);
    return {};
  }
  retry_pause_ = 5;
  const auto parts = tokens(*names, "/");
  return {parts.begin(), parts.end()};
}

void SharedFolder::remove(const std::string& name) const {
  std::error_code ignored;
  std::filesystem::remove_all(path_ + '/' + name, ignored);
}

void SharedFolder::remove_if_empty(const std::string& folder) const {
  rmdir((path_ + '/' + folder).c_str());
}

}  // namespace ddpdiag
