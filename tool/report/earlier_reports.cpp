#include "tool/report/earlier_reports.h"

#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "tool/bundle/bundle.h"
#include "tool/bundle/seals.h"
#include "tool/output/free_names.h"
#include "tool/output/layout.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_report_bytes = 1 << 30;
constexpr std::size_t time_length = 17;

// Its cause, or else its verdict. Nothing if it is no report.
std::optional<std::string> label_of(const fs::path& report) {
  const auto json =
      nlohmann::json::parse(read_file(report, max_report_bytes).value_or(""), nullptr, false);
  const auto word_at = [&](const char* place) -> std::string {
    const nlohmann::json::json_pointer pointer{place};
    const std::string word =
        json.contains(pointer) && json[pointer].is_string() ? json[pointer].get<std::string>() : "";
    return word.size() < 40 &&
                   word.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos
               ? word
               : "";
  };
  const std::string verdict = word_at("/verdict");
  if (verdict.empty() || !json.contains("schema") || !json.contains("ranks")) return std::nullopt;
  const std::string cause = word_at("/findings/0/cause");
  return cause.empty() ? verdict : cause;
}

struct ReportFiles {
  std::vector<fs::path> paths;  // In the order in which they were written.
  bool are_proven = false;      // By their checksums.
};

// Without checksums: the report of an earlier release, or one whose bundle was taken away.
void add_likely_files(const fs::path& folder, ReportFiles& files) {
  if (!label_of(folder / json_file_name)) return;
  for (const std::string_view name : report_file_names) {
    const fs::path path = folder / name;
    std::error_code ignored;
    if (!is_regular_file(fs::symlink_status(path, ignored))) continue;
    const std::string text = read_file(path, 4096).value_or("");
    if (name == json_file_name || text.find("ddpdiag") != text.npos ||
        (name == perfetto_file_name && text.find("traceEvents") != text.npos))
      files.paths.push_back(path);
  }
}

ReportFiles find_report(const fs::path& folder) {
  ReportFiles files;
  for (const fs::path& bundle : files_named_like(folder / bundle_file_name)) {
    const std::optional<Manifest> manifest = read_manifest(bundle);
    if (!manifest) continue;
    files = {{bundle}, !manifest->checksums.empty()};
    for (const std::string_view name : report_file_names) {
      const auto listed = manifest->checksums.find(std::string{name});
      if (listed == manifest->checksums.end()) continue;
      for (const fs::path& path : files_named_like(folder / name)) {
        if (checksum_of(read_file(path, max_report_bytes).value_or("")) == listed->second)
          files.paths.push_back(path);
      }
    }
    break;
  }
  if (!files.are_proven) add_likely_files(folder, files);
  return files;
}

// The bundle goes last, since it vouches for the others.
void remove_files(const ReportFiles& files) {
  for (std::size_t index = files.paths.size(); index-- > 0;) unlink(files.paths[index].c_str());
}

fs::path make_earlier_folder(const fs::path& folder) {
  for (int number = 0;; ++number) {
    fs::path earlier = tagged(folder / earlier_folder_name, spare_tag, number);
    std::error_code ignored;
    if (mkdir(earlier.c_str(), 0777) == 0 || errno != EEXIST || is_directory(earlier, ignored))
      return earlier;
  }
}

fs::path make_place_for(const fs::path& file, std::string_view label) {
  struct stat status {};
  stat(file.c_str(), &status);
  const fs::path earlier = make_earlier_folder(file.parent_path());
  std::tm time{};
  gmtime_r(&status.st_mtime, &time);
  const std::string name = fmt::format("{:%Y%m%dT%H%M%S}Z-{}", time, label);
  for (int number = 1;; ++number) {
    fs::path place = earlier / (number == 1 ? name : fmt::format("{}-{}", name, number));
    if (mkdir(place.c_str(), 0777) == 0) return place;
    if (errno != EEXIST)
      throw errno_error(fmt::format("cannot keep the last report in {}", earlier.string()));
  }
}

using Kept = std::vector<std::pair<fs::file_time_type, fs::path>>;

std::map<std::string, Kept> kept_by_label(const fs::path& earlier) {
  std::map<std::string, Kept> kept;
  std::error_code error;
  for (fs::directory_iterator entry{earlier, error}, end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code no_bundle;
    if (!is_earlier_name(name) || entry->is_symlink(no_bundle)) continue;
    const auto time = last_write_time(entry->path() / bundle_file_name, no_bundle);
    const std::string label = name.substr(0, name.find_last_not_of("-0123456789") + 1);
    if (!no_bundle && label.size() > time_length)
      kept[label.substr(time_length)].emplace_back(time, entry->path());
  }
  return kept;
}

// What the owner has put there stays.
void thin_out(const fs::path& earlier) {
  std::map<std::string, Kept> kept = kept_by_label(earlier);
  std::size_t count = 0;
  for (auto& [label, reports] : kept) {
    std::ranges::sort(reports);
    count += reports.size();
  }
  while (count > max_earlier_reports) {
    Kept& commonest =
        std::ranges::max_element(kept, {}, [](auto& entry) { return entry.second.size(); })->second;
    if (commonest.size() < 3) return;
    const auto middle = commonest.begin() + std::ssize(commonest) / 2;
    const ReportFiles files = find_report(middle->second);
    if (files.are_proven || (files.paths.size() == 1 && read_manifest(files.paths[0]))) {
      remove_files(files);
      rmdir(middle->second.c_str());
      --count;
    }
    commonest.erase(middle);
  }
}

void set_aside(const ReportFiles& files, std::string_view label) {
  const fs::path place = make_place_for(files.paths.back(), label);
  for (std::size_t index = files.paths.size(); index-- > 0;) {
    const std::string name = usual_name(files.paths[index]);
    move_to_free_name(files.paths[index],
                      place / (name == long_wait_file_name ? bundle_file_name : name), spare_tag);
  }
  thin_out(place.parent_path());
}

}  // namespace

void clear_last_report(const fs::path& folder) {
  const ReportFiles files = find_report(folder);
  if (files.paths.empty()) return;
  const std::string label = label_of(files.paths.back()).value_or("unfinished");
  if (files.are_proven && (label == "healthy" || label == "unknown")) return remove_files(files);
  set_aside(files, label);
}

void set_bundle_aside(const fs::path& bundle, std::string_view label) {
  set_aside({{bundle}}, label);
}

}  // namespace ddpdiag
