#include "tool/import/log/run_reader.h"

#include <utility>

#include "analyzers/libraries/messages.h"
#include "tool/import/scan.h"
#include "tool/system/file.h"

namespace ddpdiag {

RunReader::Boundary RunReader::boundary_at(const LogLine& line) const {
  const Endings& endings = torchrun_.endings();
  if ((endings.failures.empty() && endings.summarised.empty()) || torchrun_.is_in_entry())
    return Boundary::none;
  const std::string_view text = line.text;
  if (holds(text, "Setting OMP_NUM_THREADS") || holds(text, "NCCL INFO Bootstrap"))
    return Boundary::certain;
  // The launcher's own traceback comes before its summary, which an attempt that it restarts lacks.
  const bool is_ranks = line.rank || std::ssize(endings.failures) <= summaries_;
  const bool may_start =
      (is_ranks && (holds(text, traceback_start) || holds(text, "] Watchdog caught")) &&
       !holds(text, "traceback : ")) ||
      (line.rank && endings.summarised.contains(*line.rank));
  return may_start ? Boundary::possible : Boundary::none;
}

void RunReader::add_ras(std::optional<RasReport> report) {
  if (report) earlier_ras_ = std::exchange(ras_, std::move(report));
}

void RunReader::read_nccl(const NcclLine& line) {
  nccl_.read(line);
  // A failed start ends with "group.cc:65 -> 2 [Async thread]".
  if (line.is_warning || line.message.ends_with("[Async thread]")) {
    messages_.read({.text = trimmed(line.message)},
                   {.host = std::string{line.host}, .pid = line.pid}, statements_);
  } else if (line.message.ends_with("Init COMPLETE") ||
             line.message.ends_with("Destroy COMPLETE")) {
    statements_.see_success(std::string{line.host}, line.pid);
  }
}

// PyTorch's "[E312 10:20:30.16" and torchrun's "E0312 10:20:30.16".
void RunReader::read_time(std::string_view text) {
  const std::size_t at = text.starts_with("[E")    ? 2
                         : text.find("E0") != npos ? text.find("E0") + 1
                                                   : text.find("E1") + 1;
  const std::string_view rest = text.substr(at);
  const std::size_t space = rest.find(' ');
  if (at == 0 || space < 3 || space > 4 || rest.size() < space + 6 || rest[space + 3] != ':')
    return;
  const int date = leading_int(rest);
  minute_ = ((date / 100 * 31 + date % 100) * 24 + leading_int(rest.substr(space, 3))) * 60 +
            leading_int(rest.substr(space + 4, 2));
}

void RunReader::read(const LogLine& line) {
  const std::string_view text = line.text;
  if (const auto nccl = nccl_line(text)) return read_nccl(*nccl);
  summaries_ += text.ends_with("(first observed failure):") ? 1 : 0;
  add_ras(ras_json_.read(text));
  add_ras(ras_text_.read(text));
  if (torchrun_.read(line, tracebacks_) || stack_dumps_.read(line, statements_)) return;
  const bool is_timeout = watchdog_.read(line);
  if (tracebacks_.read(text, line.rank)) {
    if (auto traceback = tracebacks_.take()) add_traceback(std::move(*traceback), statements_);
    return;
  }
  const bool is_known = messages_.read(line, {}, statements_) || is_timeout;
  if (is_known || (line.rank && text.starts_with("[E"))) return read_time(text);
  if (!statements_.empty() && is_sign_of_life(text)) statements_.see_sign_of_life(text);
}

std::optional<LoggedRun> RunReader::finish() && {
  stack_dumps_.finish(statements_);
  add_ras(std::move(ras_text_).finish());
  LoggedRun run{.endings = std::move(torchrun_).finish(),
                .watchdog = std::move(watchdog_),
                .statements = std::move(statements_).finish(),
                .nccl = std::move(nccl_).finish(),
                .minute = minute_};
  if (ras_) run.ras = job_of(std::move(*ras_), earlier_ras_);
  if (run.ras || !run.statements.empty() || !run.nccl.empty() || !run.watchdog.empty() ||
      !run.endings.job.ranks.empty())
    return run;
  if (ras_json_.is_inside()) throw Error{"its ncclras JSON is cut short"};
  return std::nullopt;
}

}  // namespace ddpdiag
