#include "tool/import/log/torchrun.h"

#include <csignal>

#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_local_ranks = 1 << 14;

// A log gives the order of endings and not their times: they are put this far apart.
constexpr Seconds ending_interval = 1e-3;

struct Field {
  std::string_view prefix;
  std::string_view value;
};

// "  exitcode  : -6 (pid: 24458)".
std::optional<Field> summary_field(std::string_view text, std::string_view name) {
  for (auto at = text.find(name); at != npos; at = text.find(name, at + 1)) {
    const std::string_view rest = text.substr(at + name.size());
    const bool is_word = at == 0 || !is_host_character(text[at - 1]);
    if (is_word && rest.starts_with(' ') && trimmed(rest).starts_with(": ")) {
      return Field{text.substr(0, at), trimmed(after(rest, ":"))};
    }
  }
  return std::nullopt;
}

// A rank dies of a signal in silence, before the errors that its peers then print.
void set_ending(Process& process, int code, Seconds now) {
  if (code >= 0) {
    process.ending = {.exit_code = code, .time = process.ending ? process.ending->time : now};
  } else if (!process.ending) {
    process.ending = {.signal = -code, .time = process.sent_signal ? now : 0};
  }
}

// Local ranks are the job's only on its first host.
bool is_of_first_host(const ImportedJob& job, const Endings& endings, Rank local_count) {
  constexpr Rank usual_host = 8;
  std::set<std::string_view> hosts;
  for (const auto& [number, rank] : job.ranks) {
    if (!rank.host.empty()) hosts.insert(rank.host);
  }
  const auto fits = [&](Rank rank) { return rank < std::max(local_count, usual_host); };
  const bool starts_late = !job.ranks.empty() && job.ranks.begin()->first >= local_count &&
                           !endings.closing_signals.empty();
  return endings.failures.size() == 1 && hosts.size() < 2 && !starts_late &&
         fits(job.world_size - 1) && (job.ranks.empty() || fits(job.ranks.rbegin()->first));
}

}  // namespace

void add_local_ranks(ImportedJob& job, const Endings& endings) {
  if (endings.failures.empty()) return;
  const auto local_count = static_cast<Rank>(endings.closing_signals.size() + 1);
  const bool is_one_host = is_of_first_host(job, endings, local_count);
  std::map<int, Process*> by_pid;
  for (auto& [number, rank] : job.ranks) by_pid[rank.process.pid] = &rank.process;
  for (const LocalFailure& failure : endings.failures) {
    Process* process = by_pid.contains(failure.pid) ? by_pid[failure.pid] : nullptr;
    if (process == nullptr && is_one_host && job.ranks[failure.local_rank].process.pid == 0) {
      process = &job.ranks[failure.local_rank].process;
      process->pid = failure.pid;
      job.gaps.insert(
          "torchrun's summary is missing, so the local rank in its failure line is taken for the "
          "rank. That holds only on the first host.");
    }
    if (process != nullptr) set_ending(*process, failure.exit_code, job.taken_at);
  }
  // A rank that the others timed out on may have printed nothing at all.
  const bool has_timeout =
      std::ranges::any_of(job.ranks, [](const auto& rank) { return rank.second.timed_out; });
  for (Rank rank = 0; is_one_host && has_timeout && rank < local_count; ++rank) job.ranks[rank];
}

void TorchrunReader::see_uncaught_exception(Rank rank) {
  Process& process = endings_.job.ranks[rank].process;
  if (!process.ending) process.ending = {.exit_code = 1, .time = ++ending_count_ * ending_interval};
}

bool TorchrunReader::read(const LogLine& line, TracebackParser& tracebacks) {
  const std::string_view text = line.text;
  if (line.rank) return false;
  if (holds(text, "closing signal SIG")) {
    if (endings_.closing_signals.size() < max_local_ranks) {
      endings_.closing_signals[leading_int(after(text, "Sending process "))] =
          holds(text, "SIGINT") ? SIGINT : SIGTERM;
    }
  } else if (holds(text, "forcefully exiting via")) {
    const auto sent = endings_.closing_signals.find(leading_int(after(text, "shutdown process ")));
    if (sent != endings_.closing_signals.end()) sent->second = SIGKILL;
  } else if (holds(text, "death signal, shutting down workers")) {
    endings_.job.interrupted = true;
  } else if (const std::string_view rest = after(text, "failed (exitcode:"); !rest.empty()) {
    const auto local_rank = leading_rank(after(rest, "local_rank:"));
    const int pid = leading_int(after(rest, "(pid:"));
    if (local_rank && pid > 0 && endings_.failures.size() < max_local_ranks)
      endings_.failures.push_back({*local_rank, pid, leading_int(rest)});
  } else {
    return read_summary(text, tracebacks);
  }
  return false;
}

// A line belongs to the entry of its own writer if there is one, and else to the latest.
TorchrunReader::Entry& TorchrunReader::entry_for(std::string_view prefix, bool starts) {
  if (entries_.size() == max_local_ranks) entries_.clear();
  std::string writer = writer_of(prefix);
  if (starts || entries_.contains(writer)) latest_writer_ = std::move(writer);
  Entry& entry = entries_[latest_writer_];
  if (starts) entry = {};
  return entry;
}

bool TorchrunReader::read_summary(std::string_view text, TracebackParser& tracebacks) {
  if (!holds(text, " : ")) return false;
  if (const auto host = summary_field(text, "host")) {
    const auto end = std::ranges::find_if_not(host->value, is_host_character);
    entry_for(host->prefix, true).host = std::string{host->value.begin(), end}.substr(0, max_host);
  } else if (const auto rank = summary_field(text, "rank"); rank && holds(text, "(local_rank:")) {
    entry_for(rank->prefix, false).rank = leading_rank(rank->value);
    ++open_entries_;
  } else if (const auto code = summary_field(text, "exitcode"); code && holds(text, "(pid:")) {
    open_entries_ = std::max(open_entries_ - 1, 0);
    if (const Entry& entry = entry_for(code->prefix, false); entry.rank) {
      endings_.job.ranks[*entry.rank].host = entry.host;
      read_exit(*entry.rank, code->value);
    }
  } else if (const auto traceback = summary_field(text, "traceback")) {
    const Entry& entry = entry_for(traceback->prefix, false);
    if (entry.rank && traceback->value == traceback_start)
      tracebacks.begin_quoted(traceback->prefix, *entry.rank);
  } else {
    return false;
  }
  return true;
}

void TorchrunReader::read_exit(Rank rank, std::string_view value) {
  Process& process = endings_.job.ranks[rank].process;
  endings_.summarised.insert(rank);
  process.pid = leading_int(after(value, "(pid:"));
  const Seconds now = ++ending_count_ * ending_interval;
  if (const auto sent = endings_.closing_signals.find(process.pid);
      sent != endings_.closing_signals.end() && !process.ending) {
    process.sent_signal = {.signal = sent->second, .time = now};
  }
  set_ending(process, leading_int(value), now);
}

Endings TorchrunReader::finish() && {
  endings_.job.taken_at = ending_count_ * ending_interval;
  return std::move(endings_);
}

}  // namespace ddpdiag
