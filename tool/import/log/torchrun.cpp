#include "tool/import/log/torchrun.h"

#include <csignal>

#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t tail_size = 16 << 10;
constexpr std::string_view traceback_start = "Traceback (most recent call last):";

// A log gives the order of endings and not their times: they are put this far apart.
constexpr Seconds ending_interval = 1e-3;

void append_line(std::string& tail, std::string_view line) {
  tail.append(line).append(1, '\n');
  if (tail.size() > 2 * tail_size) tail.erase(0, tail.find('\n', tail.size() - tail_size - 1) + 1);
}

struct Field {
  std::string_view prefix;
  std::string_view value;
};

// "  exitcode  : -6 (pid: 24458)".
std::optional<Field> summary_field(std::string_view text, std::string_view name) {
  for (auto at = text.find(name); at != npos; at = text.find(name, at + 1)) {
    const std::string_view rest = text.substr(at + name.size());
    if (rest.starts_with(' ') && trimmed(rest).starts_with(": ")) {
      return Field{text.substr(0, at), trimmed(after(rest, ":"))};
    }
  }
  return std::nullopt;
}

}  // namespace

void TorchrunReader::read(const LogLine& line) {
  const std::string_view text = line.text;
  if (line.rank) {
    read_rank_output(*line.rank, text);
  } else if (holds(text, " closing signal SIG")) {
    closing_signals_[leading_int(after(text, "Sending process "))] =
        holds(text, "SIGINT") ? SIGINT : SIGTERM;
  } else if (holds(text, " death signal, shutting down workers")) {
    job_.interrupted = true;
  } else {
    read_summary(text);
  }
}

void TorchrunReader::read_rank_output(Rank rank, std::string_view text) {
  Process& process = job_.ranks[rank].process;
  append_line(process.stderr_tail, text);
  // PyTorch labels a traceback only in its hook for exceptions that nothing caught.
  if (text.starts_with(traceback_start) && !process.ending) {
    process.ending = {.exit_code = 1, .time = ++endings_ * ending_interval};
  }
}

// A line belongs to the entry of its own writer if there is one, and else to the latest.
TorchrunReader::Entry& TorchrunReader::entry_for(std::string_view prefix, bool starts) {
  std::string writer = writer_of(prefix);
  if (starts || entries_.contains(writer)) latest_writer_ = std::move(writer);
  Entry& entry = entries_[latest_writer_];
  if (starts) entry = {};
  return entry;
}

void TorchrunReader::read_summary(std::string_view text) {
  if (const auto host = summary_field(text, "host")) {
    entry_for(host->prefix, true).host = host->value;
  } else if (const auto rank = summary_field(text, "rank"); rank && holds(text, "(local_rank:")) {
    entry_for(rank->prefix, false).rank = leading_rank(rank->value);
  } else if (const auto code = summary_field(text, "exitcode"); code && holds(text, "(pid:")) {
    if (const Entry& entry = entry_for(code->prefix, false); entry.rank) {
      job_.ranks[*entry.rank].host = entry.host;
      read_exit(*entry.rank, code->value);
    }
  } else if (const auto traceback = summary_field(text, "traceback")) {
    Entry& entry = entry_for(traceback->prefix, false);
    if (!entry.rank || traceback->value != traceback_start) return;
    std::string& tail = job_.ranks[*entry.rank].process.stderr_tail;
    if (holds(tail, traceback_start)) return;
    append_line(tail, traceback_start);
    entry.in_traceback = true;
    traceback_column_ = traceback->prefix.size();
  } else {
    continue_traceback(text);
  }
}

void TorchrunReader::read_exit(Rank rank, std::string_view value) {
  Process& process = job_.ranks[rank].process;
  summarised_.insert(rank);
  process.pid = leading_int(after(value, "(pid:"));
  const int code = leading_int(value);
  const Seconds now = ++endings_ * ending_interval;
  if (const auto sent = closing_signals_.find(process.pid);
      sent != closing_signals_.end() && !process.ending) {
    process.sent_signal = {.signal = sent->second, .time = now};
  }
  if (code >= 0) {
    process.ending = {.exit_code = code, .time = process.ending ? process.ending->time : now};
  } else if (!process.ending) {
    // A rank dies of a signal in silence, before the errors that its peers then print.
    process.ending = {.signal = -code, .time = process.sent_signal ? now : 0};
  }
}

void TorchrunReader::continue_traceback(std::string_view text) {
  const std::size_t column = traceback_column_;
  if (column == 0 || text.size() <= column) return;
  Entry& entry = entry_for(text.substr(0, column), false);
  if (!entry.rank || !entry.in_traceback) return;
  // A traceback is indented like the entry's fields, and what ends the entry is not.
  if (text[column - 1] != ' ') {
    entry.in_traceback = false;
  } else {
    append_line(job_.ranks[*entry.rank].process.stderr_tail, text.substr(column));
  }
}

ImportedJob TorchrunReader::finish() && {
  job_.taken_at = endings_ * ending_interval;
  return std::move(job_);
}

}  // namespace ddpdiag
