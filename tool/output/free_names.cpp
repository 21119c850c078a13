#include "tool/output/free_names.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// Sets errno to EEXIST if the name is taken.
bool rename_unless_taken(const char* from, const char* to) {
  if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
  if (errno == EEXIST) return false;
  // NFS, for one, lacks the flag.
  if (struct stat status{}; lstat(to, &status) != 0) return rename(from, to) == 0;
  errno = EEXIST;
  return false;
}

}  // namespace

std::filesystem::path tagged(const std::filesystem::path& path, std::string_view tag, int number) {
  if (number == 0) return path;
  std::string name = path.filename();
  name.insert(std::min(name.find('.'), name.size()),
              number == 1 ? fmt::format(".{}", tag) : fmt::format(".{}-{}", tag, number));
  return path.parent_path() / name;
}

std::string usual_name(const std::filesystem::path& path) {
  std::string name = path.filename();
  const std::size_t dot = name.find('.');
  if (dot == name.npos) return name;
  const std::string part = name.substr(dot + 1, name.find('.', dot + 1) - dot - 1);
  const std::string tag = part.substr(0, part.find_last_not_of("-0123456789") + 1);
  return tag == spare_tag || tag == moved_tag ? name.erase(dot, part.size() + 1) : name;
}

std::vector<std::filesystem::path> files_named_like(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{path.parent_path(), error}, end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (usual_name(entry->path()) == path.filename() &&
        is_regular_file(entry->symlink_status(ignored)))
      files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

std::filesystem::path move_to_free_name(const std::filesystem::path& from,
                                        const std::filesystem::path& to, std::string_view tag) {
  for (int number = from == to ? 1 : 0;; ++number) {
    std::filesystem::path name = tagged(to, tag, number);
    if (rename_unless_taken(from.c_str(), name.c_str())) return name;
    if (errno != EEXIST) throw errno_error(fmt::format("cannot write {}", name.string()));
  }
}

StagedFile::StagedFile(std::filesystem::path path, std::string_view bytes)
    : path_{std::move(path)}, temporary_{write_file_beside(path_, bytes)} {}

StagedFile::~StagedFile() { unlink(temporary_.c_str()); }

std::filesystem::path StagedFile::publish() const {
  return move_to_free_name(temporary_, path_, spare_tag);
}

void StagedFile::replace(const std::filesystem::path& own_file) const {
  if (rename(temporary_.c_str(), own_file.c_str()) != 0)
    throw errno_error(fmt::format("cannot write {}", own_file.string()));
}

}  // namespace ddpdiag
