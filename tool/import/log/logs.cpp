#include "tool/import/log/logs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tool/import/log/leading_run.h"
#include "tool/import/log/run_splitter.h"
#include "tool/import/scan.h"
#include "tool/import/text/exports.h"

namespace ddpdiag {
namespace {

// In ranks and statements. Past it the earliest runs are left out.
constexpr std::size_t max_kept_size = 40'000;
constexpr std::size_t max_compared_runs = 32;

std::size_t size_of(const LoggedRun& run) {
  std::size_t calls = 0;
  for (const NcclProcess& process : run.nccl) {
    for (const Communicator& end : process.communicators) calls += 4 + end.collectives.size();
  }
  return 1 + run.endings.job.ranks.size() + run.statements.size() + run.nccl.size() + calls / 32;
}

std::optional<Rank> rank_in_name(std::string_view path) {
  std::string_view rest = after(path.substr(path.rfind('/') + 1), "rank");
  if (holds(path, "node_rank") || holds(path, "local_rank")) return std::nullopt;
  rest.remove_prefix(std::min(rest.find_first_not_of("_-="), rest.size()));
  return leading_rank(rest);
}

// A file that shows several ranks or a launcher is a host's, whatever its name.
void apply_name(LoggedRun& run, std::string_view name) {
  const std::optional<Rank> rank = rank_in_name(name);
  if (!rank || run.endings.job.ranks.size() > 1 || !run.endings.failures.empty()) return;
  std::set<int> pids;
  for (const Statement& statement : run.statements) pids.insert(statement.pid);
  pids.erase(0);
  for (Statement& statement : run.statements) {
    if (pids.size() > 1 || (statement.rank >= 0 && !statement.inferred)) continue;
    statement.rank = *rank;
    statement.inferred = false;
  }
}

LogReader::Pieces in_one_piece(std::string_view text) {
  return [text]() mutable { return std::exchange(text, {}); };
}

}  // namespace

bool LogReader::can_stream(std::string_view start) {
  const std::optional<ExportedText> lines = text_of_json_lines(start);
  if (lines) return !lines->was_newest_first;
  return !text_of_json_document(trimmed(start)) && !text_of_csv(start);
}

bool LogReader::add(std::string_view log, std::string_view name) {
  const std::string_view bare = trimmed(log);
  // A tool such as jq may have laid a report out anew, or sorted its keys.
  const std::size_t marker = log.find(ras_json_marker);
  if (bare.starts_with('{') && marker != npos && marker == log.rfind(ras_json_marker) &&
      holds(log, "\"communicators\"")) {
    ++files_;
    RunReader reader;
    reader.add_ras(read_ras_json(bare));
    std::optional<LoggedRun> run = std::move(reader).finish();
    if (run) add_run(std::move(*run), Boundary::none);
    return run.has_value();
  }
  std::optional<ExportedText> exported = text_of_json_document(bare);
  if (!exported) exported = text_of_json_lines(log);
  if (!exported) exported = text_of_csv(log);
  return add_text(in_one_piece(exported ? exported->text : log), name, LineSplitter::Records::none);
}

bool LogReader::add(const Pieces& next, std::string_view name) {
  return add_text(next, name, LineSplitter::Records::json);
}

bool LogReader::add_text(const Pieces& next, std::string_view name, LineSplitter::Records records) {
  bool recognised = false;
  ++files_;
  RunSplitter runs{[&](LoggedRun run, Boundary boundary) {
    apply_name(run, name);
    add_run(std::move(run), boundary);
    recognised = true;
  }};
  LineSplitter lines{[&](const LogLine& line) {
                       runs.read(line);
                       return runs.attention();
                     },
                     records};
  for (std::string_view piece = next(); !piece.empty(); piece = next()) lines.add(piece);
  lines.finish();
  runs.finish();
  std::vector<LoggedRun*> own;
  for (Kept& kept : runs_) {
    if (kept.file == files_) own.push_back(&kept.run);
  }
  set_other_runs_aside(own);
  return recognised;
}

void LogReader::Kept::absorb(Kept other) {
  identity.absorb(std::move(other.identity));
  ddpdiag::absorb(run, std::move(other.run));
  size += other.size;
  file = std::max(file, other.file);
}

// Files that do not contradict each other are taken for the hosts or the streams of one run.
void LogReader::add_run(LoggedRun run, Boundary boundary) {
  const std::size_t size = size_of(run);
  Kept added{RunIdentity{run}, std::move(run), size, files_};
  const bool is_first = boundary == Boundary::none;
  const std::size_t compared = is_first                         ? max_compared_runs
                               : boundary == Boundary::possible ? 1
                                                                : 0;
  std::vector<std::size_t> tied;  // The latest first.
  std::optional<std::size_t> fitting;
  for (std::size_t index = runs_.size();
       index-- > runs_.size() - std::min(compared, runs_.size());) {
    const RunIdentity& other = runs_[index].identity;
    if (other.contradicts(added.identity) || (!is_first && other.is_repeated_by(added.identity)))
      continue;
    if (other.is_tied_to(added.identity)) tied.push_back(index);
    if (!fitting) fitting = index;
  }
  if (!tied.empty()) {
    Kept& home = runs_[tied[0]];
    home.absorb(std::move(added));
    // It may be the link between two files that had nothing in common.
    if (tied.size() > 1 && !runs_[tied[1]].identity.contradicts(home.identity)) {
      runs_[tied[1]].absorb(std::move(home));
      runs_.erase(runs_.begin() + static_cast<std::ptrdiff_t>(tied[0]));
    }
  } else if (fitting) {
    if (is_first)
      added.run.endings.job.gaps.insert(
          "Several files are taken for one run, since none contradicts another.");
    runs_[*fitting].absorb(std::move(added));
  } else {
    runs_.push_back(std::move(added));
  }
  for (size_ += size; size_ > max_kept_size && runs_.size() > 2; ++dropped_runs_) {
    size_ -= runs_.front().size;
    runs_.pop_front();
  }
}

std::vector<ImportedJob> LogReader::finish() && {
  std::vector<ImportedJob> jobs;
  for (; !runs_.empty(); runs_.pop_front())
    std::ranges::move(jobs_of(std::move(runs_.front().run)), std::back_inserter(jobs));
  if (dropped_runs_ > 0 && !jobs.empty()) {
    jobs.back().gaps.insert(
        fmt::format("The logs are long, so their first {} left out.",
                    counted(dropped_runs_, "run") + (dropped_runs_ == 1 ? " is" : " are")));
  }
  return jobs;
}

}  // namespace ddpdiag
