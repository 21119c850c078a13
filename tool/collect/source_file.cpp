#include "tool/collect/source_file.h"

#include <algorithm>
#include <utility>

#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

constexpr int neighbours = 3;
constexpr int max_statement_lines = 12;
constexpr int max_headers = 64;
constexpr int max_loop_lines = 1000;
constexpr int max_jumps = 8;
constexpr std::size_t max_line_bytes = 400;
constexpr std::size_t npos = std::string_view::npos;

// Follows brackets, strings and backslashes, to know where statements continue.
class Continuation {
 public:
  explicit Continuation(SourceFile::Language language)
      : python_{language == SourceFile::Language::python} {}

  [[nodiscard]] bool open() const { return depth_ > 0 || !quote_.empty() || backslash_; }
  [[nodiscard]] bool is_comment(std::string_view text) const {
    return text.starts_with(python_ ? "#" : "//");
  }

  void scan(std::string_view line) {
    backslash_ = false;
    while (!line.empty() && !(quote_.empty() && is_comment(line))) {
      line.remove_prefix(std::min(step(line), line.size()));
    }
    if (quote_.size() == 1 && !backslash_) quote_ = {};
  }

 private:
  // Returns how many characters it took.
  std::size_t step(std::string_view rest) {
    const char next = rest.front();
    if (next == '\\') {
      backslash_ = rest.size() == 1;
      return 2;
    }
    if (!quote_.empty()) {
      return rest.starts_with(quote_) ? std::exchange(quote_, {}).size() : 1;
    }
    if (next == '"' || next == '\'') {
      const bool triple = python_ && rest.starts_with(std::string(3, next));
      quote_ = std::string(triple ? 3 : 1, next);
      return quote_.size();
    }
    if (next == '(' || next == '[' || (python_ && next == '{')) ++depth_;
    if (depth_ > 0 && (next == ')' || next == ']' || (python_ && next == '}'))) --depth_;
    return 1;
  }

  bool python_;
  int depth_ = 0;
  std::string quote_;
  bool backslash_ = false;
};

std::size_t indentation(std::string_view text) { return text.find_first_not_of(" \t"); }

bool is_later_branch(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t}"), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(" :({*"));
  return word == "elif" || word == "else" || word == "except" || word == "finally";
}

// Cuts between UTF-8 characters.
std::string_view shortened(std::string_view text) {
  if (text.size() <= max_line_bytes) return text;
  std::size_t size = max_line_bytes;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

}  // namespace

SourceFile::SourceFile(std::string_view text, Language language) {
  Continuation continuation{language};
  int statement = 0;
  while (!text.empty()) {
    const std::size_t end = text.find('\n');
    std::string_view row = text.substr(0, end);
    text.remove_prefix(end == npos ? text.size() : end + 1);
    if (row.ends_with('\r')) row.remove_suffix(1);
    if (!continuation.open()) {
      const std::size_t indent = indentation(row);
      statement = indent == npos || continuation.is_comment(row.substr(indent)) ? 0 : count() + 1;
    }
    continuation.scan(row);
    lines_.push_back({std::string{shortened(row)}, statement});
  }
}

void SourceFile::add_statement(int start, std::map<int, std::string>& into) const {
  const int last = std::min(count(), start + max_statement_lines - 1);
  for (int number = start; number <= last && line(number).statement == start; ++number) {
    into.emplace(number, line(number).text);
  }
}

std::vector<int> SourceFile::add_with_headers(int start, std::map<int, std::string>& into) const {
  std::vector<int> loops;
  add_statement(start, into);
  for (int inner = start, above = start - 1, headers = 0; above > 0 && headers < max_headers;
       --above) {
    if (line(above).statement != above) continue;
    const std::size_t indent = indentation(line(above).text);
    const std::size_t inner_indent = indentation(line(inner).text);
    if (indent < inner_indent || (indent == inner_indent && is_later_branch(line(inner).text))) {
      add_statement(above, into);
      if (is_loop_header(line(above).text)) loops.push_back(above);
      inner = above;
      ++headers;
    }
  }
  return loops;
}

void SourceFile::add_jumps(int loop, std::map<int, std::string>& into) const {
  const int last = std::min(count(), loop + max_loop_lines);
  for (int number = loop + 1, jumps = 0; number <= last && jumps < max_jumps; ++number) {
    if (line(number).statement != number) continue;
    if (indentation(line(number).text) <= indentation(line(loop).text)) return;
    if (!is_jump(line(number).text)) continue;
    add_with_headers(number, into);
    ++jumps;
  }
}

void SourceFile::excerpt(int number, std::map<int, std::string>& into) const {
  if (number < 1 || number > count()) return;
  const int last = std::min(count(), number + neighbours);
  for (int near = std::max(1, number - neighbours); near <= last; ++near) {
    into.emplace(near, line(near).text);
  }
  if (line(number).statement == 0) return;
  for (const int loop : add_with_headers(line(number).statement, into)) add_jumps(loop, into);
}

}  // namespace ddpdiag
