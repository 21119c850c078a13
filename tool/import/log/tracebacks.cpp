#include "tool/import/log/tracebacks.h"

#include <fmt/core.h>

#include <cctype>
#include <tuple>
#include <utility>

#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/messages.h"
#include "analyzers/libraries/pytorch_errors.h"
#include "tool/import/log/stack_dumps.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::string_view frame_start = "File \"";
constexpr std::size_t max_open_tracebacks = 1 << 14;
constexpr std::size_t max_exception_column = 200;

bool is_name_character(char c) { return is_host_character(c) && c != '-'; }

// The name at the start of "torch.OutOfMemoryError: ...", if the text could be an exception.
std::string_view exception_name(std::string_view text) {
  const std::size_t size = std::ranges::find_if_not(text, is_name_character) - text.begin();
  const bool ends_there =
      size == text.size() || text.substr(size) == ":" || text.substr(size).starts_with(": ");
  return ends_there && size > 0 && std::isdigit(static_cast<unsigned char>(text[0])) == 0
             ? text.substr(0, size)
             : "";
}

bool is_usual_exception(std::string_view name) {
  return name.ends_with("Error") || name.ends_with("Exception") || name == "KeyboardInterrupt";
}

// "StopIteration" or "socket.timeout", but no "INFO", "Epoch" or "UserWarning" of another writer.
bool may_be_exception(std::string_view name) {
  const auto capitals = std::ranges::count_if(name, [](char c) { return c >= 'A' && c <= 'Z'; });
  return !name.ends_with("Warning") && !name.ends_with('.') &&
         (holds(name, ".") || (capitals > 1 && 2 * capitals < std::ssize(name)));
}

std::string writer_key(const LogLine& line, std::size_t column) {
  return fmt::format("{} {}", line.rank.value_or(-1), writer_of(line.text.substr(0, column)));
}

std::string without_digits(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
  return text;
}

// A logger's "W0312 10:20:30" or "WARNING".
bool is_logged_as_warning(std::string_view prefix) {
  return holds(prefix, "WARN") || (prefix.starts_with('W') && leading_number(prefix.substr(1)));
}

}  // namespace

std::optional<Frame> python_frame(std::string_view text) {
  constexpr std::string_view middle = "\", line ";
  const std::string_view rest = after(text, frame_start);
  const std::size_t end = rest.find(middle);
  if (end > max_path) return std::nullopt;
  const std::string_view place = rest.substr(end + middle.size());
  return Frame{.file = std::string{rest.substr(0, end)},
               .line = leading_int(place),
               .function = std::string{up_to_any(after(place, " in "), " ").substr(0, max_path)}};
}

// A prefix may count lines, and then differs from one to the next.
TracebackReader::Open* TracebackReader::find(const LogLine& line, std::size_t column) {
  if (open_.empty()) return nullptr;
  const std::string key = writer_key(line, column);
  if (const auto exact = open_.find(key); exact != open_.end()) return &exact->second;
  constexpr std::size_t max_compared = 16;
  if (line.rank || open_.size() > max_compared) return nullptr;
  const std::string shape = without_digits(key);
  Open* latest = nullptr;
  for (auto& [other, open] : open_) {
    const bool is_later = latest == nullptr || open.last_line > latest->last_line;
    if (is_later && open.unfinished > 0 && without_digits(other) == shape) latest = &open;
  }
  return latest;
}

TracebackReader::Open& TracebackReader::begin(const LogLine& line, std::size_t column) {
  if (open_.size() == max_open_tracebacks) open_.clear();
  Open& open = open_[writer_key(line, column)];
  const auto announcement = announced_.extract(line.rank.value_or(-1));
  const Announced announced = announcement ? announcement.mapped() : Announced{};
  const bool is_interleaved = open.unfinished > 0 && !line.rank && open.frames.size() < 8;
  if (!is_interleaved) {
    // PyTorch labels a traceback only in its hook for exceptions that nothing caught.
    const bool is_uncaught = (line.rank && column == 0) || announced.rank;
    const bool is_survived =
        announced.is_survived || is_logged_as_warning(line.text.substr(0, column));
    const Open before = std::exchange(open, {.is_chained = announced.is_chained});
    open.rank = line.rank.value_or(announced.rank.value_or(-1));
    open.inferred = announced.rank.has_value();
    open.fatality = is_survived   ? Fatality::none
                    : is_uncaught ? Fatality::certain
                                  : Fatality::doubtful;
    if (open.is_chained && before.last_line > 0)
      std::tie(open.rank, open.inferred, open.fatality) =
          std::tie(before.rank, before.inferred, before.fatality);
  }
  ++open.unfinished;
  open.column = column;
  open.last_line = lines_;
  return open;
}

void TracebackReader::begin_quoted(std::string_view prefix, Rank rank) {
  Open& open = begin({.text = prefix}, prefix.size());
  open = {.rank = rank,
          .fatality = Fatality::certain,
          .unfinished = 1,
          .column = prefix.size(),
          .last_line = lines_};
}

bool TracebackReader::read_announcement(const LogLine& line) {
  const std::string_view text = line.text;
  Announced announced;
  if (holds(text, "above exception")) {
    announced.is_chained = true;
  } else if (holds(text, "Exception in thread ") || holds(text, "Exception ignored ") ||
             text.ends_with("--- Logging error ---")) {
    announced.is_survived = true;
  } else if (text.ends_with("terminated with the following error:")) {
    announced.rank = leading_rank(after(text, "-- Process "));  // torch.multiprocessing.spawn
  } else {
    return false;
  }
  announced_[line.rank.value_or(-1)] = announced;
  return true;
}

void TracebackReader::raise(Open& open, std::string_view text, StatementList& statements) {
  Statement raised{.kind = StatementKind::exception,
                   .text = std::string{text.substr(0, StatementList::max_text)},
                   .rank = open.rank,
                   .stack = std::vector(open.frames.rbegin(), open.frames.rend()),
                   .inferred = open.inferred};
  if (--open.unfinished <= 0) open.frames = {};
  const std::string type{exception_name(text)};
  if (type == "KeyboardInterrupt") {
    // Ctrl-C on a job that hangs prints where each rank was.
    raised.text.clear();
    return add_stack(std::move(raised), statements);
  }
  const KnownMessage* row = find_message(text);
  // Of a chain, the last is what ended the process, unless it only follows from the one before.
  if (Statement* before =
          open.is_chained ? statements.latest_of(open.rank, raised.kind) : nullptr) {
    const KnownMessage* earlier = find_message(before->text);
    const bool follows = is_secondary({type, raised.text, raised.stack}) ||
                         (row != nullptr && explains_more(MessageKind::vague, row->kind)) ||
                         (earlier != nullptr && explains_more(earlier->kind, MessageKind::status));
    if (!follows ||
        (row != nullptr && earlier != nullptr && explains_more(row->kind, earlier->kind)))
      *before = std::move(raised);
    return;
  }
  const bool is_known = row != nullptr && open.fatality == Fatality::doubtful;
  const std::string subject =
      row != nullptr && row->cause == Cause::collective_mismatch
          ? raised.text.substr(0, 100)
          : type + place_key(raised.stack) + (row != nullptr ? std::string{row->text} : "");
  const bool is_death = row != nullptr && row->cause == Cause::rank_killed;
  statements.add(std::move(raised), subject,
                 is_death   ? Fatality::certain
                 : is_known ? Fatality::likely
                            : open.fatality);
}

bool TracebackReader::read_exception(const LogLine& line, StatementList& statements) {
  const std::string_view text = line.text;
  constexpr std::size_t max_searched = 16;
  const bool is_any_open =
      open_.size() > max_searched ||
      std::ranges::any_of(open_, [](const auto& one) { return one.second.unfinished > 0; });
  const std::size_t last = !is_any_open ? 1 : std::min(text.size(), max_exception_column);
  for (std::size_t at = 0; at < last; ++at) {
    if (at > 0 && is_name_character(text[at - 1])) continue;
    const std::string_view name = exception_name(text.substr(at));
    // "ncclSystemError: ..." is the second line of an exception.
    if (name.starts_with("nccl") || !(is_usual_exception(name) || may_be_exception(name))) continue;
    Open* open = find(line, at);
    if (open != nullptr && open->unfinished > 0 &&
        (is_usual_exception(name) || at <= open->column)) {
      raise(*open, text.substr(at), statements);
      return true;
    }
    if (at == 0 && is_usual_exception(name) && name.size() + 1 < text.size()) {
      // The copy lacks the traceback. Programs also print errors that they handle.
      const bool is_known = find_message(text) != nullptr;
      Open bare{.rank = line.rank.value_or(-1),
                .fatality = line.rank  ? Fatality::certain
                            : is_known ? Fatality::likely
                                       : Fatality::none};
      raise(bare, text, statements);
      return true;
    }
  }
  return false;
}

bool TracebackReader::read(const LogLine& line, StatementList& statements) {
  constexpr std::uint64_t forgotten_after = 256;  // Lines, for each traceback that is open.
  if (++lines_ % forgotten_after == 0) {
    const std::uint64_t age = forgotten_after * open_.size();
    if (lines_ % std::max<std::uint64_t>(age, 1) == 0)
      std::erase_if(open_, [&](const auto& one) { return one.second.last_line + age < lines_; });
  }
  const std::string_view text = line.text;
  if (const std::size_t start = text.find(traceback_start); start != npos) {
    // A DataLoader quotes its worker's traceback in the exception that it has raised already.
    constexpr std::string_view quoted = "Original ";
    const bool is_quoted = text.substr(0, start).ends_with(quoted);
    if (is_quoted) announced_[line.rank.value_or(-1)].is_chained = true;
    begin(line, is_quoted ? start - quoted.size() : start);
    return true;
  }
  if (std::optional<Frame> frame = python_frame(text)) {
    const std::size_t column = text.find(frame_start);
    Open* open = find(line, column);
    const bool has_header = open != nullptr && open->unfinished > 0;
    if (!has_header) open = &begin(line, column - std::min<std::size_t>(column, 2));
    if (open->frames.size() == max_frames) open->frames.erase(open->frames.begin());
    open->frames.push_back(std::move(*frame));
    open->column = column - std::min<std::size_t>(column, 2);
    open->last_line = lines_;
    after_frame_ = lines_ + 1;
    return true;
  }
  if (read_announcement(line) || read_exception(line, statements)) return true;
  // The source of a frame may quote any message.
  return lines_ == after_frame_ && holds(text, "    ");
}

}  // namespace ddpdiag
