#include "tool/cluster/peers/shared_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// Every host of a job asks at the same moment.
constexpr Seconds patience_at_start = 15;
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

bool is_private_folder(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return false;
  // NFS gives root's files to nobody.
  constexpr uid_t nobody = 65534;
  const bool is_own = status.st_uid == geteuid() || (geteuid() == 0 && status.st_uid == nobody);
  return S_ISDIR(status.st_mode) && is_own && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

std::optional<std::string> SharedFolder::attempt(const IoProcess::Work& work,
                                                 Seconds patience) const {
  try {
    return io_.call(patience, work);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool SharedFolder::open() const {
  const auto make = [&] {
    mkdir(path_.c_str(), 0700);
    return is_private_folder(path_) ? "private" : "";
  };
  return attempt(make, patience_at_start) == "private";
}

bool SharedFolder::make_folder(const std::string& name) const {
  return attempt([&] { return mkdir((path_ + '/' + name).c_str(), 0700) == 0 ? "made" : ""; }) ==
         "made";
}

bool SharedFolder::claim(const std::string& name) const {
  const auto make = [&] {
    return mkdir((path_ + '/' + name).c_str(), 0700) != 0 && errno == EEXIST ? "taken" : "";
  };
  return attempt(make) != "taken";
}

bool SharedFolder::post(const std::string& name, std::string_view content) const {
  const auto write = [&] {
    write_file_atomically(path_ + '/' + name, content);
    return "";
  };
  return attempt(write).has_value();
}

std::optional<std::string> SharedFolder::read(const std::string& name) const {
  return attempt([&] {
    std::optional<std::string> content = read_file(path_ + '/' + name, max_file_bytes);
    if (!content) throw errno_error(name);
    return std::move(*content);
  });
}

std::set<std::string> SharedFolder::list(const std::string& folder) const {
  const std::string names = attempt([&] { return names_in(path_ + '/' + folder); }).value_or("");
  const auto parts = tokens(names, "/");
  return {parts.begin(), parts.end()};
}

void SharedFolder::remove(const std::string& name) const {
  attempt([&] {
    std::filesystem::remove_all(path_ + '/' + name);
    return "";
  });
}

void SharedFolder::remove_if_empty(const std::string& folder) const {
  attempt([&] {
    rmdir((path_ + '/' + folder).c_str());
    return "";
  });
}

}  // namespace ddpdiag
