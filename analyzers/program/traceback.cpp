#include "analyzers/program/traceback.h"

#include <algorithm>
#include <charconv>

namespace ddpdiag {
namespace {

constexpr auto npos = std::string_view::npos;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != npos; }

// Python colours tracebacks on a terminal, and PyTorch puts "[rank2]: " before each line.
std::string plain_line(std::string_view line) {
  std::string plain;
  for (std::size_t index = 0; index < line.size(); ++index) {
    if (line.substr(index).starts_with("\x1b[")) {
      index = std::min(line.find('m', index), line.size());
    } else if (line[index] != '\r') {
      plain += line[index];
    }
  }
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

int leading_number(std::string_view text) {
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// `  File "train.py", line 12, in main`
std::optional<Frame> frame_of(std::string_view line) {
  constexpr std::string_view opening = "  File \"";
  constexpr std::string_view middle = "\", line ";
  const auto path_end = line.rfind(middle);
  if (!line.starts_with(opening) || path_end == npos || path_end < opening.size())
    return std::nullopt;
  const auto function = line.find(", in ", path_end);
  return Frame{std::string{line.substr(opening.size(), path_end - opening.size())},
               leading_number(line.substr(path_end + middle.size())),
               function == npos ? "" : std::string{line.substr(function + 5)}};
}

PythonException exception_of(std::string_view line, Stack frames) {
  std::ranges::reverse(frames.edit());
  const auto colon = line.find(": ");
  return {std::string{line.substr(0, colon)},
          colon == npos ? "" : std::string{line.substr(colon + 2)}, std::move(frames)};
}

}  // namespace

std::optional<PythonException> last_exception(std::string_view stderr_text) {
  std::optional<PythonException> last;
  Stack frames;
  bool inside = false;
  bool chained = false;
  for (const std::string& line : plain_lines(stderr_text)) {
    if (holds(line, "Traceback (most recent call last):")) {
      inside = true;
      frames.clear();
    } else if (line.starts_with("During handling of the above exception")) {
      chained = true;
    } else if (const auto frame = inside ? frame_of(line) : std::nullopt) {
      frames.push_back(*frame);
    } else if (inside && !line.empty() && line.front() != ' ') {
      PythonException found = exception_of(line, frames);
      if (!(chained && last && is_secondary(found))) last = std::move(found);
      inside = chained = false;
    }
  }
  return last;
}

bool is_secondary(const PythonException& exception) {
  constexpr std::string_view types[] = {"DistNetworkError", "DistStoreError", "DistBackendError",
                                        "SignalException", "KeyboardInterrupt"};
  constexpr std::string_view phrases[] = {
      "Connection closed by peer", "Connection reset by peer",
      "Timed out waiting",         "Broken pipe",
      "connectFullMesh failed",    "NCCL communicator was aborted",
      "remote process exited",     "operation timeout",
      "Application timeout"};
  const auto in = [](std::string_view text) {
    return [text](auto part) { return holds(text, part); };
  };
  const bool from_torch = holds(exception.message, "gloo") || holds(exception.message, "NCCL") ||
                          find_frame(exception.raised_at, "/torch/distributed/") != nullptr;
  return std::ranges::any_of(types, in(exception.type)) ||
         (from_torch && std::ranges::any_of(phrases, in(exception.message)));
}

std::string describe(const PythonException& exception) {
  constexpr std::size_t limit = 160;
  if (exception.message.empty()) return exception.type;
  const std::string_view line =
      std::string_view{exception.message}.substr(0, exception.message.find('\n'));
  return exception.type + ": " + std::string{line.substr(0, limit)} +
         (line.size() > limit ? "..." : "");
}

std::optional<Rank> rank_blamed_by_launcher(std::string_view stderr_text) {
  const auto section = stderr_text.rfind("Root Cause (first observed failure)");
  if (section == npos) return std::nullopt;
  for (const std::string& line : plain_lines(stderr_text.substr(section))) {
    const auto colon = line.find(": ");
    if (!line.starts_with("  rank ") || colon == npos) continue;
    if (const int rank = leading_number(std::string_view{line}.substr(colon + 2)); rank >= 0)
      return rank;
  }
  return std::nullopt;
}

std::string last_line_with(std::string_view text, std::string_view words) {
  constexpr std::size_t limit = 240;
  const auto found = text.rfind(words);
  if (found == npos) return {};
  const std::string_view rest = text.substr(text.rfind('\n', found) + 1);
  std::string line = plain_line(rest.substr(0, rest.find('\n')));
  return line.erase(0, line.find_first_not_of(' ')).substr(0, limit);
}

}  // namespace ddpdiag
