// A process's mappings. For a PyTorch process the kernel takes milliseconds to list them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

struct Mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  bool is_readable = false;
  bool is_writable = false;
  bool is_executable = false;
  std::uint64_t file_offset = 0;
  std::string identity;  // Tells files of one path apart.
  std::string path;      // As the process sees it; or a name such as "[stack]"; or empty.

  [[nodiscard]] bool is_file() const { return path.starts_with('/'); }
  [[nodiscard]] std::string_view file_name() const {
    return std::string_view{path}.substr(path.rfind('/') + 1);
  }
};

// A reading of the last second serves again while the process's address space has the same size.
// Nothing, with errno set, if it cannot be read.
std::optional<std::string> read_maps(int pid);

std::vector<Mapping> parse_maps(std::string_view text);

}  // namespace ddpdiag
