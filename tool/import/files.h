// The files behind the paths that the user gave.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace ddpdiag {

inline constexpr std::size_t max_file_size = std::size_t{1} << 30;

// Each once. Of a folder: its regular files that are not hidden, temporary or made from a bundle.
std::vector<std::string> list_files(std::span<const std::string> paths,
                                    std::vector<std::string>& problems);

// Unlike read_file it takes pipes, and "-" for standard input. Throws Error.
void read_input(const std::string& path, std::string& bytes);

// Whether it is named like a report in an output folder. Reports quote logs, and would pass for
// them.
bool is_rendered_report(const std::string& path);

}  // namespace ddpdiag
