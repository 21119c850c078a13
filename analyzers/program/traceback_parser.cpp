#include "analyzers/program/traceback_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "analyzers/model/numbers.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

constexpr std::string_view frame_start = "File \"";

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.' || c == '_';
}

std::string_view text_after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return at == text.npos ? std::string_view{} : text.substr(at + marker.size());
}

std::optional<int> number_below(std::string_view text, int limit) {
  const int number = number_at(text).value_or(-1);
  return number >= 0 && number < limit ? std::optional{number} : std::nullopt;
}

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

std::string without_digits(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
  return text;
}

// A logger's "W0312 10:20:30" or "WARNING".
bool is_logged_as_warning(std::string_view prefix) {
  return holds(prefix, "WARN") ||
         (prefix.starts_with('W') && number_below(prefix.substr(1), INT32_MAX));
}

// A traceback begins at the frame that caught the exception, or at the outermost if none did.
bool was_caught(const std::vector<Frame>& frames) {
  if (frames.empty() || frames.size() == max_frames) return false;
  const std::string& outermost = frames.front().function;
  // A SyntaxError's has no function.
  return !outermost.empty() && outermost != "<module>" && outermost != "_run_module_as_main" &&
         outermost != "_bootstrap";
}

}  // namespace

std::optional<Frame> python_frame(std::string_view text) {
  constexpr std::string_view middle = "\", line ";
  const std::string_view rest = text_after(text, frame_start);
  const std::size_t end = rest.find(middle);
  if (end > max_path) return std::nullopt;
  const std::string_view place = rest.substr(end + middle.size());
  const std::string_view function = text_after(place, " in ");
  return Frame{.file = std::string{rest.substr(0, end)},
               .line = number_below(place, 1 << 30).value_or(0),
               .function = std::string{function.substr(0, std::min(function.find(' '), max_path))}};
}

std::string TracebackParser::key_of(const Line& line, std::size_t column) const {
  if (writer_of_ == nullptr) return {};
  return fmt::format("{} {}", line.rank.value_or(-1), writer_of_(line.text.substr(0, column)));
}

// A prefix may count lines, and then differs from one to the next.
TracebackParser::Open* TracebackParser::find(const Line& line, std::size_t column) {
  if (open_.empty()) return nullptr;
  const std::string key = key_of(line, column);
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

TracebackParser::Open& TracebackParser::begin(const Line& line, std::size_t column) {
  constexpr std::size_t max_open = 1 << 14;
  if (open_.size() == max_open) open_.clear();
  Open& open = open_[key_of(line, column)];
  const auto announcement = announced_.extract(line.rank.value_or(-1));
  constexpr std::uint64_t max_lines_between = 200;  // Of other processes.
  const bool is_announced = announcement && announcement.mapped().line + max_lines_between > lines_;
  const Announced announced = is_announced ? announcement.mapped() : Announced{};
  const bool is_interleaved =
      writer_of_ != nullptr && open.unfinished > 0 && !line.rank && open.frames.size() < 8;
  if (!is_interleaved) {
    Traceback next{.rank = line.rank.value_or(announced.rank.value_or(-1)),
                   .inferred = announced.rank.has_value(),
                   .fate = announced.fate,
                   .is_quoted = announced.rank.has_value()};
    if (is_logged_as_warning(line.text.substr(0, column))) next.fate = Fate::survived;
    // PyTorch labels a traceback only in its hook for exceptions that nothing caught.
    if (next.fate == Fate::unknown && ((line.rank && column == 0) || announced.rank))
      next.fate = Fate::uncaught;
    if (announced.is_chained && open.last_line > 0) next = open.traceback;
    next.is_chained = announced.is_chained;
    open = {next};
  }
  ++open.unfinished;
  open.column = column;
  open.last_line = lines_;
  return open;
}

void TracebackParser::begin_quoted(std::string_view prefix, Rank rank) {
  begin({prefix}, prefix.size()) = {
      .traceback = {.rank = rank, .fate = Fate::uncaught, .is_quoted = true},
      .unfinished = 1,
      .column = prefix.size(),
      .last_line = lines_};
}

bool TracebackParser::read_frame(const Line& line) {
  std::optional<Frame> frame = python_frame(line.text);
  if (!frame) return false;
  const std::size_t column = line.text.find(frame_start);
  const std::size_t margin = column - std::min<std::size_t>(column, 2);
  Open* open = find(line, column);
  if (open == nullptr || open->unfinished <= 0) {
    // A copy of a log may begin anywhere. A process that prints frames alone has raised nothing.
    if (writer_of_ == nullptr) return false;
    open = &begin(line, margin);
  }
  if (open->frames.size() == max_frames) open->frames.erase(open->frames.begin());
  open->frames.push_back(std::move(*frame));
  open->column = margin;
  open->last_line = lines_;
  after_frame_ = lines_ + 1;
  return true;
}

bool TracebackParser::read_announcement(const Line& line) {
  constexpr int max_rank = 1 << 20;
  const std::string_view text = line.text;
  Announced announced{.line = lines_};
  if (holds(text, "above exception")) {
    announced.is_chained = true;
  } else if (holds(text, "Exception in thread ")) {
    announced.fate = Fate::ended_thread;
  } else if (holds_any(text, {"Exception ignored ", "--- Logging error ---", "Error in atexit.",
                              "Error waiting on exit barrier", "Error shutting down rendezvous"})) {
    announced.fate = Fate::survived;
  } else if (text.ends_with("terminated with the following error:")) {
    announced.rank = number_below(text_after(text, "-- Process "), max_rank);  // mp.spawn
  } else {
    return false;
  }
  announced_[line.rank.value_or(-1)] = announced;
  return true;
}

void TracebackParser::complete(Open& open, std::string_view text) {
  completed_ = open.traceback;
  completed_->text = text;
  if (writer_of_ != nullptr && text.ends_with(':') && holds(text, ": ")) after_colon_ = lines_ + 1;
  completed_->stack = std::vector(open.frames.rbegin(), open.frames.rend());
  const bool is_open_fate = completed_->fate == Fate::unknown || completed_->fate == Fate::uncaught;
  if (is_open_fate && !completed_->is_quoted && was_caught(open.frames))
    completed_->fate = Fate::caught;
  if (--open.unfinished <= 0) open.frames = {};
}

// With one writer, the first line that is not indented ends a traceback, whatever its name.
bool TracebackParser::read_exception(const Line& line) {
  if (writer_of_ != nullptr) return read_exception_in_log(line);
  Open* open = find(line, 0);
  if (open == nullptr || open->unfinished <= 0 || line.text.empty() || line.text.front() == ' ')
    return false;
  complete(*open, line.text);
  return true;
}

bool TracebackParser::read_exception_in_log(const Line& line) {
  constexpr std::size_t max_searched = 16;
  constexpr std::size_t max_column = 200;
  const std::string_view text = line.text;
  const bool is_any_open =
      open_.size() > max_searched ||
      std::ranges::any_of(open_, [](const auto& one) { return one.second.unfinished > 0; });
  const std::size_t last = !is_any_open ? 1 : std::min(text.size(), max_column);
  for (std::size_t at = 0; at < last; ++at) {
    if (at > 0 && is_name_character(text[at - 1])) continue;
    const std::string_view name = exception_name(text.substr(at));
    // "ncclSystemError: ..." is the second line of an exception.
    if (name.starts_with("nccl") || !(is_usual_exception(name) || may_be_exception(name))) continue;
    Open* open = find(line, at);
    if (open != nullptr && open->unfinished > 0 &&
        (is_usual_exception(name) || at <= open->column)) {
      complete(*open, text.substr(at));
      return true;
    }
    if (at == 0 && is_usual_exception(name) && name.size() + 1 < text.size()) {
      completed_ = {.text = std::string{text},
                    .rank = line.rank.value_or(-1),
                    .fate = line.rank ? Fate::uncaught : Fate::caught,
                    .is_bare = true};
      return true;
    }
  }
  return false;
}

bool TracebackParser::read(std::string_view text, std::optional<Rank> label) {
  constexpr std::uint64_t forgotten_after = 256;  // Lines, for each traceback that is open.
  if (++lines_ % forgotten_after == 0) {
    const std::uint64_t age = forgotten_after * open_.size();
    if (lines_ % std::max<std::uint64_t>(age, 1) == 0)
      std::erase_if(open_, [&](const auto& one) { return one.second.last_line + age < lines_; });
  }
  const Line line{text, label};
  if (const std::size_t start = text.find(traceback_start); start != text.npos) {
    // A DataLoader quotes its worker's traceback in the exception that it has raised already.
    constexpr std::string_view quoted = "Original ";
    const bool is_quoted = text.substr(0, start).ends_with(quoted);
    // So does a message that ends with a colon.
    if (is_quoted || lines_ == after_colon_)
      announced_[label.value_or(-1)] = {.is_chained = true, .line = lines_};
    begin(line, is_quoted ? start - quoted.size() : start);
    return true;
  }
  if (read_frame(line) || read_announcement(line) || read_exception(line)) return true;
  // The source of a frame may quote any message.
  return lines_ == after_frame_ && holds(text, "    ");
}

std::optional<Traceback> TracebackParser::take() { return std::exchange(completed_, std::nullopt); }

}  // namespace ddpdiag
