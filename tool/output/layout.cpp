#include "tool/output/layout.h"

#include <algorithm>

#include "tool/output/free_names.h"

namespace ddpdiag {

bool is_rendered_report(const std::filesystem::path& path) {
  return std::ranges::count(report_file_names, usual_name(path)) > 0;
}

bool is_earlier_name(std::string_view name) {
  return name.find_first_not_of("0123456789") == 8 && name.substr(8, 1) == "T" &&
         name.find_first_not_of("0123456789", 9) == 15 && name.substr(15, 2) == "Z-";
}

bool is_set_aside(const std::filesystem::path& path) {
  const auto is_pair = [](const std::filesystem::path& parent, const std::filesystem::path& child) {
    return usual_name(parent) == earlier_folder_name && is_earlier_name(child.native());
  };
  return std::adjacent_find(path.begin(), path.end(), is_pair) != path.end();
}

}  // namespace ddpdiag
