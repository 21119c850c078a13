#include "tool/import/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "tool/bundle/bundle.h"
#include "tool/report/formats.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

namespace fs = std::filesystem;

constexpr int max_folder_depth = 8;

std::vector<std::string> entries_of(const fs::path& folder, int depth) {
  if (depth > max_folder_depth) {
    throw Error{fmt::format("it lies more than {} folders deep", max_folder_depth)};
  }
  std::error_code error;
  const bool is_output = fs::exists(folder / bundle_file_name, error);
  std::vector<std::string> paths;
  for (fs::directory_iterator entry{folder, error}; !error && entry != fs::directory_iterator{};
       entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    const bool is_data = entry->is_regular_file(ignored) ||
                         (entry->is_directory(ignored) && !entry->is_symlink(ignored));
    const bool is_aside = path.filename().native().starts_with('.') || path.extension() == ".tmp";
    if (is_data && !is_aside && !(is_output && is_rendered_report(path))) paths.push_back(path);
  }
  if (error) throw Error{"cannot list it: " + error.message()};
  if (paths.empty() && depth == 0) throw Error{"it holds no file"};
  std::sort(paths.begin(), paths.end());
  return paths;
}

struct Walk {
  std::vector<std::string>& problems;
  std::vector<std::string> files;
  std::set<fs::path> seen;

  void add(const std::string& path, int depth) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (!error && !seen.insert(real).second) return;
    if (!fs::is_directory(path, error)) return files.push_back(path);
    try {
      for (const std::string& entry : entries_of(path, depth)) add(entry, depth + 1);
    } catch (const Error& problem) {
      problems.push_back(fmt::format("{}: {}", path, problem.what()));
    }
  }
};

}  // namespace

std::vector<std::string> list_files(std::span<const std::string> paths,
                                    std::vector<std::string>& problems) {
  Walk walk{.problems = problems};
  for (const std::string& path : paths) walk.add(path, 0);
  return std::move(walk.files);
}

void read_input(const std::string& path, std::string& bytes) {
  const Descriptor file{path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw errno_error("cannot open it");
  std::size_t size = 0;
  for (std::size_t room = status.st_size + 1;; room = std::max(room, size + (1 << 16))) {
    if (std::max<std::size_t>(size, status.st_size) > max_file_size) {
      throw Error{fmt::format("it is larger than {} GiB; of a log, give the end (tail -c 500M)",
                              max_file_size >> 30)};
    }
    bytes.resize(room);
    const ssize_t got = read(file.get(), bytes.data() + size, room - size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) throw errno_error("cannot read it");
    size += std::max<ssize_t>(got, 0);
  }
  bytes.resize(size);
}

bool is_rendered_report(const std::string& path) {
  const auto all = formats();
  const fs::path name = fs::path{path}.filename();
  return std::any_of(all.begin(), all.end(),
                     [&](const Format& format) { return name == format.file_name; });
}

}  // namespace ddpdiag
