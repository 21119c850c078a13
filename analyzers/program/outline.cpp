#include "analyzers/program/outline.h"

#include <algorithm>
#include <utility>

namespace ddpdiag {
namespace {

const SourceLines no_lines;

// Follows brackets, strings and backslashes, to know where statements continue.
class Continuation {
 public:
  explicit Continuation(bool python) : python_{python} {}

  [[nodiscard]] bool open() const { return depth_ > 0 || !quote_.empty() || backslash_; }
  [[nodiscard]] bool is_comment(std::string_view text) const {
    return text.starts_with(python_ ? "#" : "//");
  }

  // Returns the line without its comment.
  std::string_view scan(const std::string_view whole) {
    std::string_view line = whole;
    backslash_ = false;
    while (!line.empty() && !(quote_.empty() && is_comment(line))) {
      line.remove_prefix(std::min(step(line), line.size()));
    }
    if (quote_.size() == 1 && !backslash_) quote_ = {};
    return whole.substr(0, whole.size() - line.size());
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

std::string_view first_word(std::string_view code) {
  code.remove_prefix(std::min(code.find_first_not_of(" \t}"), code.size()));
  if (code.starts_with("async ")) code.remove_prefix(6);
  return code.substr(0, code.find_first_of(" (:;{*"));
}

BlockKind block_of(std::string_view word) {
  if (word == "if" || word == "case") return BlockKind::branch;
  if (word == "elif" || word == "else") return BlockKind::later_branch;
  if (word == "except") return BlockKind::handler;
  if (word == "finally") return BlockKind::cleanup;
  if (word == "for" || word == "while") return BlockKind::loop;
  return word == "def" || word == "class" ? BlockKind::function : BlockKind::none;
}

Jump jump_of(std::string_view word) {
  if (word == "continue") return Jump::next_turn;
  if (word == "break") return Jump::leaves_loop;
  if (word == "return") return Jump::returns;
  if (word == "raise") return Jump::raises;
  const bool exits = word == "sys.exit" || word == "os._exit" || word == "exit" || word == "quit";
  return exits ? Jump::exits : Jump::none;
}

// `code` is the statement's latest line.
void read_ending(SourceStatement& statement, std::string_view code) {
  code = code.substr(0, code.find_last_not_of(" \t") + 1);
  if (statement.block == BlockKind::none) return;
  statement.has_inline_body = !code.ends_with(':') && !code.ends_with('{');
  const std::size_t colon = statement.has_inline_body ? code.rfind(": ") : code.npos;
  statement.jump = colon == code.npos ? Jump::none : jump_of(first_word(code.substr(colon + 1)));
}

bool continues_statement(BlockKind block) {
  return block == BlockKind::later_branch || block == BlockKind::handler ||
         block == BlockKind::cleanup;
}

}  // namespace

bool is_python_file(std::string_view file) {
  return file.ends_with(".py") || file.ends_with(".pyx") ||
         file.substr(file.rfind('/') + 1).find('.') == file.npos;
}

SharedList<SourceStatement> parse_outline(std::string_view file, const SourceLines& lines) {
  const bool is_python = is_python_file(file);
  Continuation continuation{is_python};
  std::vector<SourceStatement> statements;
  std::vector<std::pair<std::size_t, SourceStatement>>
      open;  // With their indentation, outermost first.
  for (const auto& [number, text] : lines) {
    if (continuation.open() && statements.back().last == number - 1) {
      statements.back().last = number;
      read_ending(statements.back(), continuation.scan(text));
      continue;
    }
    continuation = Continuation{is_python};
    const std::size_t indent = text.find_first_not_of(" \t");
    // In an excerpt, a closing bracket may end a statement whose middle is left out.
    if (indent == text.npos || text[indent] == ')' || continuation.is_comment(&text[indent]))
      continue;
    const std::string_view word = first_word(text);
    SourceStatement statement{number, number, 0, number, block_of(word), false, jump_of(word)};
    for (; !open.empty() && open.back().first >= indent; open.pop_back()) {
      if (open.back().first == indent && continues_statement(statement.block))
        statement.head = open.back().second.head;
    }
    if (!open.empty()) statement.parent = open.back().second.first;
    read_ending(statement, continuation.scan(text));
    open.emplace_back(indent, statements.emplace_back(statement));
  }
  return statements;
}

bool is_sound_outline(std::span<const SourceStatement> statements) {
  const Outline outline{no_lines, statements};
  int last = 0;
  for (const SourceStatement& one : statements) {
    if (one.first <= last || one.last < one.first || one.block > BlockKind::function ||
        one.jump > Jump::exits || one.parent >= one.first || one.head > one.first)
      return false;
    last = one.last;
  }
  const auto starts_statement = [&](int line) {
    const SourceStatement* found = outline.at(line);
    return found != nullptr && found->first == line;
  };
  return std::ranges::all_of(statements, [&](const SourceStatement& one) {
    return starts_statement(one.head) && (one.parent == 0 || starts_statement(one.parent));
  });
}

void merge_sources(Sources& into, const Sources& other) {
  for (const auto& [file, lines] : other.lines) into.lines[file].insert(lines.begin(), lines.end());
  for (const auto& [file, theirs] : other.outlines) {
    SharedList<SourceStatement>& own = into.outlines[file];
    // Only outlines of excerpts differ.
    if (own.empty()) own = theirs;
    if (own != theirs) own = parse_outline(file, into.lines[file]);
  }
}

Outline::Outline(const Sources& sources, const std::string& file) : lines_{&no_lines} {
  if (const auto found = sources.lines.find(file); found != sources.lines.end())
    lines_ = &found->second;
  if (const auto found = sources.outlines.find(file); found != sources.outlines.end())
    statements_ = found->second.items();
}

const SourceStatement* Outline::at(int line) const {
  const auto found = std::ranges::lower_bound(statements_, line, {}, &SourceStatement::last);
  return found != statements_.end() && found->first <= line ? &*found : nullptr;
}

std::vector<const SourceStatement*> Outline::around(int line) const {
  std::vector<const SourceStatement*> headers;
  const SourceStatement* statement = at(line);
  if (statement != nullptr && statement->has_inline_body) headers.push_back(statement);
  while (statement != nullptr && statement->block != BlockKind::function) {
    statement = statement->parent != 0 ? at(statement->parent) : nullptr;
    if (statement != nullptr) headers.push_back(statement);
  }
  return headers;
}

std::span<const SourceStatement> Outline::inside(const SourceStatement& header) const {
  const SourceStatement* first = &header + 1;
  const auto is_outside = [&](const SourceStatement& one) { return one.parent < header.first; };
  return {first, std::find_if(first, statements_.data() + statements_.size(), is_outside)};
}

const SourceStatement* Outline::function_at(int line) const {
  const std::vector<const SourceStatement*> headers = around(line);
  return !headers.empty() && headers.back()->block == BlockKind::function ? headers.back()
                                                                          : nullptr;
}

std::span<const SourceStatement> Outline::body_at(int line) const {
  const SourceStatement* function = function_at(line);
  return function != nullptr ? inside(*function) : statements_;
}

std::vector<const SourceStatement*> Outline::clauses_of(const SourceStatement& header) const {
  std::vector<const SourceStatement*> clauses;
  const SourceStatement* end = statements_.data() + statements_.size();
  for (const SourceStatement* one = at(header.head); one != end && one->head == header.head;
       one += 1 + inside(*one).size())
    clauses.push_back(one);
  return clauses;
}

bool Outline::spans(const SourceStatement& header, int line) const {
  if (line < header.first) return false;
  const std::span<const SourceStatement> body = inside(header);
  return line <= (body.empty() ? header.last : body.back().last);
}

std::string Outline::text_of(const SourceStatement& statement) const {
  Continuation continuation{true};
  std::string text;
  auto line = lines_->find(statement.first);
  for (std::int64_t number = statement.first;
       number <= statement.last && line != lines_->end() && line->first == number;
       ++number, ++line) {
    std::string_view code = continuation.scan(line->second);
    code = code.substr(0, code.find_last_not_of(" \t\\") + 1);
    code.remove_prefix(std::min(code.find_first_not_of(" \t"), code.size()));
    if (!text.empty() && !code.empty() && !text.ends_with('(') && !code.starts_with(')'))
      text += ' ';
    text += code;
  }
  return text;
}

}  // namespace ddpdiag
