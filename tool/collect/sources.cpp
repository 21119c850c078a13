#include "tool/collect/sources.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <set>

#include "analyzers/program/control_flow.h"
#include "inject/shared/fnv.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/python/telling_locals.h"
#include "tool/system/clock.h"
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
// Times of files are whole seconds, and may be by a file server's clock.
constexpr Seconds clock_slack = 3;

Stack frames_of_interest(const Process& process) {
  Stack frames;
  const auto add = [&](const Stack& stack) {
    for (const Frame& frame : user_frames(stack)) frames.push_back(frame);
  };
  for (const Thread& thread : process.threads) {
    add(thread.python);
    add(thread.native);
    if (thread.exception) add(thread.exception->raised_at);
  }
  for (const PrintedException& printed : process.printed.exceptions)
    add(printed.exception.raised_at);
  if (process.last_sleep) add(process.last_sleep->stack);
  for (const Stack& site : process.trace.sites) add(site);
  if (process.profile) std::ranges::for_each(process.profile->stacks, add);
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

void keep_counters(Stack& stack, const Sources& sources) {
  for (std::size_t depth = 0; depth < stack.size(); ++depth) {
    const auto is_unusual = [](const auto& local) { return !is_usual_counter(local.first); };
    if (!is_user_frame(stack[depth]) || std::ranges::none_of(stack[depth].locals, is_unusual))
      continue;
    const std::vector<std::string> looping = loop_variables(sources, stack[depth]);
    std::erase_if(stack.edit()[depth].locals, [&](const auto& local) {
      return is_unusual(local) && std::ranges::count(looping, local.first) == 0;
    });
  }
}

}  // namespace

std::string SourceReader::root_of(const Process& process) const {
  if (ended_) return ended_->root;
  const std::string root = proc_path(process.pid, "root");
  return process.state != RunState::gone && !link_target(root).empty() ? root : "";
}

bool SourceReader::has_changed(const CachedFile& cached, const Process& process) const {
  return cached.changed_at > (ended_ ? ended_->ran_by : process.started_at) + clock_slack;
}

void SourceReader::CachedFile::parse(std::string_view name, std::string_view text) {
  constexpr std::uint32_t digests = 4093;
  source = std::make_unique<SourceFile>(name, text);
  if (is_python_file(name)) program = std::make_unique<ReadProgram>(source->outline());
  digest = fnv_hash(text) % digests;
}

void SourceReader::learn_cells(Cells&& cells) {
  for (auto& [name, cell] : cells) {
    if (bytes_of_cells_ >= max_total_bytes || cells_.contains(name)) continue;
    bytes_of_cells_ += name.size() + cell.text.size();
    cells_.emplace(name, std::move(cell));
  }
}

const SourceReader::CachedFile& SourceReader::file(const Process& process, const Frame& frame) {
  static const CachedFile none;
  if (const Cell* cell = find_cell(cells_, frame.file)) {
    const auto [parsed, is_new] = parsed_cells_.try_emplace(cell);
    if (is_new) parsed->second.parse("cell.py", cell->text);
    return parsed->second;
  }
  const std::string path =
      frame.file.starts_with('/') ? frame.file : process.directory + '/' + frame.file;
  if (const auto known = files_.find(path);
      known != files_.end() && known->second.read_at >= process.started_at)
    return known->second;
  if (files_.size() >= max_files || bytes_read_ >= max_total_bytes || timeouts_ >= max_timeouts ||
      !is_source_name(frame.file)) {
    return none;
  }
  const auto changed = std::make_shared<std::time_t>();
  const auto text = within(file_patience, [changed, where = root_of(process) + path] {
    std::string contents = read_file(where, max_file_bytes).value_or("");
    struct stat status {};
    if (stat(where.c_str(), &status) == 0) *changed = status.st_mtime;
    return contents;
  });
  CachedFile& cached = files_[path] = {.read_at = monotonic_now()};
  if (!text) {
    ++timeouts_;
    return cached;
  }
  bytes_read_ += text->size();
  cached.parse(path, *text);
  cached.changed_at = ended_ ? static_cast<Seconds>(*changed)
                             : cached.read_at - std::difftime(std::time(nullptr), *changed);
  return cached;
}

ReadProgram* SourceReader::program_of(const Process& process, const Frame& frame) {
  const CachedFile& cached = file(process, frame);
  return has_changed(cached, process) ? nullptr : cached.program.get();
}

void SourceReader::add_lines(Process& process, Sources& sources) {
  name_cells(process, cells_);
  std::set<std::pair<std::string, int>> done;
  for (const Frame& frame : frames_of_interest(process)) {
    if (!done.emplace(frame.file, frame.line).second) continue;
    const CachedFile& cached = file(process, frame);
    if (!cached.source) continue;
    if (has_changed(cached, process)) {
      std::string gap = fmt::format(
          "{} changed after the process started, so its text was not used.", frame.file);
      if (std::ranges::count(process.gaps, gap) == 0) process.gaps.push_back(std::move(gap));
      continue;
    }
    SourceLines& lines = sources.lines[frame.file];
    cached.source->excerpt(frame.line, lines);
    if (lines.empty()) {
      sources.lines.erase(frame.file);
    } else {
      sources.outlines[frame.file] = cached.source->statements();
      sources.digests[frame.file] = cached.digest;
    }
  }
  for (Thread& thread : process.threads) {
    keep_counters(thread.python, sources);
    keep_counters(thread.native, sources);
  }
}

}  // namespace ddpdiag
