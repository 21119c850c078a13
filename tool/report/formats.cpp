#include "tool/report/formats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "tool/output/layout.h"
#include "tool/report/details_text.h"
#include "tool/report/html/page.h"
#include "tool/report/json.h"
#include "tool/report/junit.h"
#include "tool/report/markdown.h"
#include "tool/report/perfetto.h"
#include "tool/system/file.h"

namespace ddpdiag {

std::span<const Format> formats() {
  static constexpr std::array all{
      Format{"text", text_file_name, [](const Report& report) { return render_text(report); }},
      Format{"html", html_file_name, render_html},
      Format{"junit", junit_file_name, render_junit},
      Format{"markdown", markdown_file_name, render_markdown},
      Format{"perfetto", perfetto_file_name, render_perfetto},
      // Last, so that a script that waits for it finds the other files too.
      Format{"json", json_file_name, render_json},
  };
  static_assert(all.size() == report_file_names.size());
  return all;
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const Format& format : formats()) names.emplace_back(format.name);
  return names;
}

std::string render(std::string_view format, const Report& report, TextStyle style) {
  if (format == "text") return render_text(report, style) + details_text(report, style.verbose);
  for (const Format& candidate : formats()) {
    if (candidate.name == format) return candidate.render(report);
  }
  throw Error{fmt::format("there is no format \"{}\": use one of {}", format,
                          fmt::join(format_names(), ", "))};
}

}  // namespace ddpdiag
