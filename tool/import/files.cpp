#include "tool/import/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "tool/bundle/bundle.h"
#include "tool/output/free_names.h"
#include "tool/output/layout.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

namespace fs = std::filesystem;

constexpr int max_folder_depth = 8;
constexpr std::size_t piece_size = 4 << 20;

std::vector<std::string> entries_of(const fs::path& folder, int depth) {
  if (depth > max_folder_depth) {
    throw Error{fmt::format("it lies more than {} folders deep", max_folder_depth)};
  }
  std::error_code error;
  const auto holds_bundle = [&](std::string_view name) {
    return std::ranges::any_of(files_named_like(folder / name), [](const fs::path& path) {
      return read_manifest(path).has_value();
    });
  };
  const bool has_long_wait = holds_bundle(long_wait_file_name);
  const bool is_output = has_long_wait || fs::exists(folder / bundle_file_name, error);
  // Of an output folder, only the latest look at a job is read.
  const auto is_superseded = [&](const fs::path& path) {
    const std::string name = usual_name(path);
    const bool is_bundle = name == bundle_file_name || name == long_wait_file_name;
    return is_rendered_report(path) || name == earlier_folder_name ||
           (has_long_wait && name == bundle_file_name) ||
           (is_bundle && !read_manifest(path) && holds_bundle(bundle_file_name));
  };
  std::vector<std::string> paths;
  for (fs::directory_iterator entry{folder, error}; !error && entry != fs::directory_iterator{};
       entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    const bool is_data = entry->is_regular_file(ignored) ||
                         (entry->is_directory(ignored) && !entry->is_symlink(ignored));
    const bool is_aside = path.filename().native().starts_with('.') || path.extension() == ".tmp";
    if (is_data && !is_aside && !(is_output && is_superseded(path))) paths.push_back(path);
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

Input::Input(const std::string& path, std::string& buffer)
    : file_{path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)},
      buffer_{buffer} {
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) != 0) throw errno_error("cannot open it");
  file_size_ = status.st_size;
  buffer_.clear();
  read_up_to(piece_size);
}

void Input::read_up_to(std::size_t size) {
  while (!at_end_ && buffer_.size() < size) {
    const std::size_t held = buffer_.size();
    // One byte more than a file has left shows its end.
    const std::size_t wanted = file_size_ > total_ ? file_size_ - total_
                               : file_size_ > 0    ? 1
                                                   : 1 << 16;
    buffer_.resize(std::min(size, held + wanted + 1));
    const ssize_t got = read(file_.get(), buffer_.data() + held, buffer_.size() - held);
    if (got < 0 && errno != EINTR) throw errno_error("cannot read it");
    buffer_.resize(held + std::max<ssize_t>(got, 0));
    total_ += buffer_.size() - held;
    if (total_ > file_size_) file_size_ = 0;  // It grows.
    at_end_ = got == 0;
  }
}

std::string_view Input::whole() {
  if (file_size_ <= max_file_size) read_up_to(max_file_size + 1);
  if (!at_end_) {
    throw Error{
        fmt::format("it is larger than {} GiB, which only a core, or a log of plain text or of "
                    "JSON lines, may be",
                    max_file_size >> 30)};
  }
  return buffer_;
}

std::string_view Input::next_piece() {
  if (std::max(total_, file_size_) > max_log_size) {
    throw Error{
        fmt::format("it is larger than {} GiB: give its end (tail -c 1G)", max_log_size >> 30)};
  }
  const std::string_view bytes = next_bytes();
  const std::size_t end = bytes.find_last_of("\r\n");
  if (!at_end_ && end != std::string::npos) given_ = end + 1;
  return bytes.substr(0, given_);
}

std::string_view Input::next_bytes() {
  buffer_.erase(0, given_);
  read_up_to(piece_size);
  given_ = buffer_.size();
  return buffer_;
}

}  // namespace ddpdiag
