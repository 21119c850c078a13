// The report formats by name, for `--format` and the output folder.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tool/report/report.h"
#include "tool/report/text.h"

namespace ddpdiag {

struct Format {
  std::string_view name;
  std::string_view file_name;  // In an output folder.
  std::string (*render)(const Report&);
};

std::span<const Format> formats();
std::vector<std::string> format_names();

// `style` applies to text only. Throws Error for a name that is not a format.
std::string render(std::string_view format, const Report& report, TextStyle style = {});

}  // namespace ddpdiag
