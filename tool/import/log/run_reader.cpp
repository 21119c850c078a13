#include "tool/import/log/run_reader.h"

#include <fmt/core.h>

#include <utility>

#include "analyzers/libraries/patterns.h"
#include "analyzers/program/traceback.h"
#include "tool/import/scan.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

// Of the year, from PyTorch's "[E312 10:20:30.16" or torchrun's "W0312 10:20:30.16".
std::optional<int> minute_in(std::string_view text) {
  static const Pattern stamp{R"([EW](\d{3,4} \d\d:\d\d):)"};
  const std::optional<std::string_view> time = stamp.find(text);
  if (!time) return std::nullopt;
  const int date = leading_int(*time);
  return ((date / 100 * 31 + date % 100) * 24 + leading_int(after(*time, " "))) * 60 +
         leading_int(after(*time, ":"));
}

std::string file_name_in(std::string_view path) {
  return std::string{path.substr(path.rfind('/') + 1, max_path)};
}

}  // namespace

bool RunReader::have_launchers_failed() const {
  const Endings& endings = torchrun_.endings();
  const std::size_t failed =
      std::max<std::size_t>(endings.failures.size(), !endings.summarised.empty());
  return failed > 0 && std::cmp_greater_equal(failed, course_.torchruns()) &&
         !torchrun_.is_in_entry();
}

Boundary RunReader::boundary_at(const NcclLine& line) const {
  return have_launchers_failed() && line.message.starts_with(" Bootstrap") ? Boundary::certain
                                                                           : Boundary::none;
}

Boundary RunReader::boundary_at(const LogLine& line, const Signs& signs) const {
  if (torchrun_.is_in_entry()) return Boundary::none;
  if (statements_.has_moved_since_end()) return Boundary::certain;
  if (signs.start && !signs.source &&
      (statements_.has_ended() || statements_.fatal_exception() != nullptr ||
       course_.finish(statements_) != Finish::none))
    return Boundary::certain;
  const bool may_start = have_launchers_failed() &&
                         ((line.rank && torchrun_.endings().summarised.contains(*line.rank)) ||
                          holds(line.text, "] Watchdog caught"));
  return may_start ? Boundary::possible : Boundary::none;
}

bool RunReader::is_of_new_attempt(const Traceback& traceback) const {
  const Endings& endings = torchrun_.endings();
  const KnownMessage* row = find_message(traceback.text);
  const PythonException raised = exception_in({.text = traceback.text, .stack = traceback.stack});
  if (!endings.failures.empty() || course_.torchruns() > 0 || is_secondary(raised) ||
      (row != nullptr && !is_failure(row->kind)))
    return false;
  const auto rank = endings.job.ranks.find(traceback.rank);
  if (rank != endings.job.ranks.end() && rank->second.process.ending) return true;
  const StatementList::Entry* before = statements_.fatal_exception();
  return before != nullptr && statements_.lines_since(*before) >= StatementList::lines_of_a_start &&
         exception_in(before->statement).type != raised.type;
}

Boundary RunReader::boundary_at(const Traceback& traceback) const {
  const bool is_uncaught = traceback.fate == Fate::unknown || traceback.fate == Fate::uncaught;
  if (!is_uncaught || traceback.is_chained || traceback.is_quoted || traceback.is_bare ||
      is_second_hand(traceback))
    return Boundary::none;
  if (is_of_new_attempt(traceback)) return Boundary::certain;
  return have_launchers_failed() ? Boundary::possible : Boundary::none;
}

bool RunReader::awaits_progress() const {
  return statements_.awaits_progress() || course_.awaits_progress(statements_);
}

bool RunReader::is_inside_report() const {
  return ras_json_.is_inside() || ras_text_.is_inside() || stack_dumps_.is_inside();
}

void RunReader::see_gap() {
  course_.see_gap();
  statements_.see_lines(StatementList::lines_of_a_start);
}

void RunReader::add_ras(std::optional<RasReport> report) {
  if (report) earlier_ras_ = std::exchange(ras_, std::move(report));
}

bool RunReader::read(const NcclLine& line) {
  if (nccl_.read(line)) return true;
  // A failed start ends with "group.cc:65 -> 2 [Async thread]".
  if (line.is_warning || line.message.ends_with("[Async thread]")) {
    messages_.read({.text = trimmed(line.message)}, {},
                   {.host = std::string{line.host}, .pid = line.pid}, statements_);
  } else if (line.message.ends_with("Init COMPLETE") ||
             line.message.ends_with("Destroy COMPLETE")) {
    statements_.see_success(std::string{line.host}, line.pid);
  }
  return false;
}

bool RunReader::read_report(const LogLine& line, TracebackParser& tracebacks) {
  const std::string_view text = line.text;
  add_ras(ras_json_.read(text));
  add_ras(ras_text_.read(text));
  if (text.ends_with(".py FAILED")) script_ = file_name_in(word_before(text, " FAILED"));
  if (torchrun_.read(line, tracebacks) || stack_dumps_.read(line, statements_)) return true;
  // Ranks that are slow to end wait in vain for those that have.
  is_timeout_ = !statements_.is_ended_from_outside() && watchdog_.read(line);
  if (is_timeout_) statements_.see_end();
  return false;
}

void RunReader::add(Traceback traceback, const LogLine& line) {
  if (script_.empty() && !traceback.stack.empty() &&
      traceback.stack.back().function == "<module>" && is_user_frame(traceback.stack.back()) &&
      !is_second_hand(traceback))
    script_ = file_name_in(traceback.stack.back().file);
  if (line.rank && traceback.fate == Fate::uncaught && !is_second_hand(traceback))
    torchrun_.see_uncaught_exception(*line.rank);
  messages_.see_error_of(traceback.rank);
  exceptions_.add(std::move(traceback), line, statements_);
}

bool RunReader::read_other(const LogLine& line, const Signs& signs) {
  const std::string_view text = line.text;
  if (line.rank) torchrun_.see_rank(*line.rank);
  if (signs.start && !start_minute_) start_minute_ = minute_in(text);
  const bool is_known = messages_.read(line, signs, {}, statements_) || is_timeout_;
  if (is_known || (line.rank && text.starts_with("[E"))) {
    if (const std::optional<int> minute = minute_in(text)) minute_ = minute;
  }
  if (is_known || exceptions_.read_more(line, signs, statements_) || holds(text, "frame #"))
    return true;
  statements_.see_lines(1);
  course_.read(line, signs, statements_);
  return false;
}

std::optional<LoggedRun> RunReader::finish() && {
  stack_dumps_.finish(statements_);
  add_ras(std::move(ras_text_).finish());
  LoggedRun run{.endings = std::move(torchrun_).finish(),
                .watchdog = std::move(watchdog_),
                .nccl = std::move(nccl_).finish(),
                .start_minute = start_minute_,
                .minute = minute_,
                .script = std::move(script_),
                .world_size = course_.world_size(),
                .has_moved = statements_.progress() >= StatementList::progress_of_a_run / 4};
  if (const std::size_t dropped = statements_.dropped(); dropped > 0) {
    run.endings.job.gaps.insert(
        fmt::format("The log has more than {} different warnings and errors. The {} that say "
                    "least were left out.",
                    with_commas(StatementList::max_statements), with_commas(dropped)));
  }
  std::vector<Statement> course = course_.statements(statements_);
  const Finish how = course_.finish(statements_);
  const bool has_failed = !run.watchdog.empty() || !run.endings.summarised.empty();
  run.statements = std::move(statements_).finish(how, has_failed);
  std::ranges::move(course, std::back_inserter(run.statements));
  if (ras_) run.ras = job_of(std::move(*ras_), earlier_ras_);
  if (ras_json_.is_inside() && !run.ras && run.statements.size() == course.size())
    throw Error{"its ncclras JSON is cut short"};
  if (run.ras || !run.statements.empty() || !run.nccl.empty() || !run.watchdog.empty() ||
      !run.endings.job.ranks.empty() || run.world_size > 0)
    return run;
  return std::nullopt;
}

}  // namespace ddpdiag
