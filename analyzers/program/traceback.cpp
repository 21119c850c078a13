#include "analyzers/program/traceback.h"

#include <algorithm>

#include "analyzers/model/numbers.h"
#include "analyzers/model/words.h"
#include "analyzers/program/traceback_parser.h"

namespace ddpdiag {
namespace {

constexpr auto npos = std::string_view::npos;

// Python colours tracebacks, a progress bar rewrites its line, and PyTorch puts "[rank2]: " before
// each line.
std::string plain_line(std::string_view line) {
  while (line.ends_with('\r')) line.remove_suffix(1);
  std::string plain = without_escape_codes(line.substr(line.rfind('\r') + 1));
  if (const auto end = plain.find("]:"); plain.starts_with("[rank") && end != npos) {
    plain.erase(0, std::min(end + 3, plain.size()));
  }
  return plain;
}

std::vector<std::string> plain_lines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.push_back(plain_line(line));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

PythonException split_exception(const std::string& text, const Stack& stack) {
  const auto colon = text.find(": ");
  return {text.substr(0, colon), colon == npos ? "" : text.substr(colon + 2), stack};
}

std::vector<PrintedException> printed_exceptions(std::string_view stderr_text) {
  std::vector<PrintedException> printed;
  TracebackParser parser;
  for (const std::string& line : plain_lines(stderr_text)) {
    parser.read(line);
    if (const auto one = parser.take()) {
      printed.push_back({split_exception(one->text, one->stack), one->is_chained,
                         one->fate == Fate::ended_thread});
    }
  }
  return printed;
}

std::optional<Rank> rank_blamed_by_launcher(std::string_view stderr_text) {
  const auto section = stderr_text.rfind("Root Cause (first observed failure)");
  if (section == npos) return std::nullopt;
  for (const std::string& line : plain_lines(stderr_text.substr(section))) {
    const auto colon = line.find(": ");
    if (!line.starts_with("  rank ") || colon == npos) continue;
    if (const auto rank = number_at(std::string_view{line}.substr(colon + 2)); rank >= 0)
      return rank;
  }
  return std::nullopt;
}

std::string last_line_with(std::string_view text, std::string_view words) {
  constexpr std::size_t limit = 240;
  const auto found = text.rfind(words);
  if (found == npos) return {};
  const std::string_view rest = text.substr(found);
  return plain_line(rest.substr(0, rest.find('\n'))).substr(0, limit);
}

}  // namespace

Printed read_printed(std::string_view stderr_text) {
  Printed printed{
      .exceptions = printed_exceptions(stderr_text),
      .last_words = last_line_with(stderr_text, "terminate called without an active exception"),
      .blamed_rank = rank_blamed_by_launcher(stderr_text),
      .mesh_failed = holds(stderr_text, "connectFullMesh failed")};
  if (printed.last_words.empty()) printed.last_words = last_line_with(stderr_text, "what():");
  std::vector<PrintedException>& all = printed.exceptions;
  const auto last_own = std::find_if(all.rbegin(), all.rend(), [](const PrintedException& one) {
    return !is_secondary(one.exception);
  });
  if (last_own != all.rend()) all.erase(all.begin(), last_own.base() - 1);
  return printed;
}

PythonException exception_in(const Statement& statement) {
  return split_exception(statement.text, statement.stack);
}

std::optional<PythonException> last_exception(const Printed& printed) {
  std::optional<PythonException> last;
  for (const PrintedException& one : printed.exceptions) {
    if (!(one.is_chained && last && is_secondary(one.exception))) last = one.exception;
  }
  return last;
}

std::string describe(const PythonException& exception) {
  constexpr std::size_t limit = 160;
  if (exception.message.empty()) return exception.type;
  const std::string_view line =
      std::string_view{exception.message}.substr(0, exception.message.find('\n'));
  return exception.type + ": " + std::string{line.substr(0, limit)} +
         (line.size() > limit ? "..." : "");
}

}  // namespace ddpdiag
