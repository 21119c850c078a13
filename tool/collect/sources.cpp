#include "tool/collect/sources.h"

#include <algorithm>
#include <set>

#include "tool/collect/proc/proc_file.h"
#include "tool/system/deadline.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_file_bytes = 1 << 20;
constexpr std::size_t max_total_bytes = 8 << 20;
constexpr std::size_t max_files = 1024;
// The job may hang on the very file server that holds its code.
constexpr Seconds file_patience = 2;
constexpr int max_timeouts = 2;

Stack frames_of_interest(const Process& process) {
  Stack frames = user_frames(traceback_frames(process.stderr_tail));
  const auto add = [&](const Stack& stack) {
    for (const Frame& frame : user_frames(stack)) frames.push_back(frame);
  };
  for (const Thread& thread : process.threads) {
    add(thread.python);
    add(thread.native);
    if (thread.exception) add(thread.exception->raised_at);
  }
  for (const Stack& site : process.trace.sites) add(site);
  return frames;
}

// Paths come from the job's memory and output. One must not make a privileged ddpdiag copy just
// any file into a report.
bool is_source_name(std::string_view path) {
  if (path.starts_with('<') || path.find('\0') != std::string_view::npos) return false;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return path.find("bin/") != std::string_view::npos;
  const auto endings = tokens(".py .pyx .c .cc .cpp .cxx .cu .cuh .h .hh .hpp");
  return std::find(endings.begin(), endings.end(), name.substr(dot)) != endings.end();
}

}  // namespace

Stack traceback_frames(std::string_view text) {
  constexpr std::string_view before = "File \"";
  constexpr std::string_view between = "\", line ";
  Stack frames;
  for (std::string_view line : tokens(text, "\n")) {
    const std::size_t start = line.find(before);
    if (start == std::string_view::npos) continue;
    line.remove_prefix(start + before.size());
    const std::size_t end = line.find(between);
    if (end == std::string_view::npos) continue;
    frames.push_back({.file = std::string{line.substr(0, end)},
                      .line = leading_number(line.substr(end + between.size()))});
  }
  std::ranges::reverse(frames.edit());
  return frames;
}

const std::optional<SourceFile>& SourceReader::file(const Process& process, const Frame& frame) {
  static const std::optional<SourceFile> none;
  const std::string path =
      frame.file.starts_with('/') ? frame.file : process.directory + '/' + frame.file;
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  if (files_.size() >= max_files || bytes_read_ >= max_total_bytes || timeouts_ >= max_timeouts ||
      !is_source_name(frame.file)) {
    return none;
  }
  const std::string root = proc_path(process.pid, "root");
  const bool has_root = process.state != RunState::gone && !link_target(root).empty();
  const auto text = within(file_patience, [where = has_root ? root + path : path] {
    return read_file(where, max_file_bytes).value_or("");
  });
  std::optional<SourceFile>& entry = files_[path];
  if (text) {
    bytes_read_ += text->size();
    entry.emplace(*text, frame.native ? SourceFile::Language::c : SourceFile::Language::python);
  } else {
    ++timeouts_;
  }
  return entry;
}

void SourceReader::add_lines(const Process& process, Sources& sources) {
  std::set<std::pair<std::string, int>> done;
  for (const Frame& frame : frames_of_interest(process)) {
    if (!done.emplace(frame.file, frame.line).second) continue;
    if (const auto& source = file(process, frame)) {
      auto& lines = sources[frame.file];
      source->excerpt(frame.line, lines);
      if (lines.empty()) sources.erase(frame.file);
    }
  }
}

}  // namespace ddpdiag
