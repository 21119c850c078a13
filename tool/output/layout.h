// The names in an output folder, for those who write it and those who read it.
#pragma once

#include <array>
#include <filesystem>
#include <string_view>

namespace ddpdiag {

inline constexpr std::string_view text_file_name = "report.txt";
inline constexpr std::string_view html_file_name = "report.html";
inline constexpr std::string_view junit_file_name = "report.xml";
inline constexpr std::string_view markdown_file_name = "report.md";
inline constexpr std::string_view perfetto_file_name = "report.perfetto.json";
inline constexpr std::string_view json_file_name = "report.json";
inline constexpr std::array report_file_names{text_file_name,     html_file_name,
                                              junit_file_name,    markdown_file_name,
                                              perfetto_file_name, json_file_name};

// A bundle that `run` keeps while a wait is long. Where it is left, it is newer than the reports.
inline constexpr std::string_view long_wait_file_name = "long-wait.tar.zst";
// A report with a finding moves there when a newer one comes.
inline constexpr std::string_view earlier_folder_name = "earlier";

// Whether it is named like a report. Reports quote logs, and would pass for them.
bool is_rendered_report(const std::filesystem::path& path);

// The name of one report's folder in `earlier`: "20261231T074012Z-uneven-steps".
bool is_earlier_name(std::string_view name);
// Whether the path leads to or through such a folder.
bool is_set_aside(const std::filesystem::path& path);

}  // namespace ddpdiag
