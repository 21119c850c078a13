#include "tool/collect/proc/proc_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "tool/system/file.h"

namespace ddpdiag {

std::string proc_path(int pid, std::string_view name) {
  return fmt::format("/proc/{}/{}", pid, name);
}

std::string task_path(int pid, int tid, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, tid, name);
}

std::string read_or_empty(const std::string& path) { return read_file(path).value_or(""); }

std::string read_task_file(int pid, int tid, std::string_view name) {
  const Descriptor file{open(task_path(pid, tid, name).c_str(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 16 << 10> text;
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : 0;
  return size > 0 ? std::string(text.data(), size) : std::string{};
}

std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  return size > 0 ? std::string(target.data(), size) : std::string{};
}

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing{opendir(folder.c_str()), closedir};
  if (!listing) return numbers;
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9') {
      numbers.push_back(leading_number(entry->d_name));
    }
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::uint64_t namespace_of(int pid, std::string_view kind) {
  // Older releases of gVisor make up another number at each look. There all count as one.
  static const std::string first_look = link_target("/proc/self/ns/pid");
  static const bool are_numbered = link_target("/proc/self/ns/pid") == first_look;
  const auto number = inode_in_link(link_target(fmt::format("/proc/{}/ns/{}", pid, kind)), kind);
  return are_numbered || number == 0 ? number : 1;
}

int inner_id(int pid, int tid) {
  const std::string status = read_task_file(pid, tid, "status");
  const auto ids = tokens(value_after(status, "NSpid:"));
  return ids.empty() ? tid : leading_number(ids.back());
}

std::vector<std::string_view> tokens(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  std::array<bool, 256> separates{};
  for (const unsigned char separator : separators) separates[separator] = true;
  const auto is_separator = [&](unsigned char letter) { return separates[letter]; };
  for (const auto* at = text.begin();
       (at = std::find_if_not(at, text.end(), is_separator)) != text.end();
       at += parts.back().size()) {
    parts.emplace_back(at, std::find_if(at, text.end(), is_separator));
  }
  return parts;
}

std::string_view value_after(std::string_view text, std::string_view key) {
  for (std::string_view line : tokens(text, "\n")) {
    if (!line.starts_with(key)) continue;
    line.remove_prefix(std::min(line.find_first_not_of(" \t", key.size()), line.size()));
    return line;
  }
  return {};
}

std::uint64_t inode_in_link(std::string_view link, std::string_view kind) {
  if (!link.starts_with(kind) || !link.substr(kind.size()).starts_with(":[")) return 0;
  return leading_number<std::uint64_t>(link.substr(kind.size() + 2));
}

}  // namespace ddpdiag
