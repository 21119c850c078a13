#include "tool/collect/source_file.h"

#include <algorithm>

#include "analyzers/program/error_handlers.h"
#include "analyzers/program/gates.h"

namespace ddpdiag {
namespace {

constexpr int neighbours = 3;
constexpr int max_statement_lines = 12;
constexpr int max_branches = 64;
constexpr std::size_t max_handler_statements = 12;
constexpr std::size_t max_aborts = 2;
constexpr std::size_t max_line_bytes = 400;

// Cuts between UTF-8 characters.
std::string_view shortened(std::string_view text) {
  if (text.size() <= max_line_bytes) return text;
  std::size_t size = max_line_bytes;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

SourceLines numbered_lines(std::string_view text) {
  SourceLines lines;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view row = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(row.size() + 1, text.size()));
    if (row.ends_with('\r')) row.remove_suffix(1);
    lines.emplace_hint(lines.end(), number, row);
  }
  return lines;
}

}  // namespace

SourceFile::SourceFile(std::string_view name, std::string_view text)
    : lines_{numbered_lines(text)}, statements_{parse_outline(name, lines_)} {
  for (const auto& [number, line] : lines_) {
    if (aborts_.size() < max_aborts && aborts_group(line) && outline_.at(number) != nullptr)
      aborts_.push_back(number);
  }
}

void SourceFile::add_lines(int first, int last, SourceLines& into) const {
  for (auto line = lines_.lower_bound(first); line != lines_.end() && line->first <= last; ++line)
    into.emplace(line->first, shortened(line->second));
}

void SourceFile::add_statement(const SourceStatement& statement, SourceLines& into) const {
  add_lines(statement.first, std::min(statement.last, statement.first + max_statement_lines - 1),
            into);
}

void SourceFile::add_with_headers(const SourceStatement& statement, SourceLines& into) const {
  for (const SourceStatement* one = &statement; one != nullptr; one = outline_.at(one->parent)) {
    int branches = 0;
    for (const SourceStatement* branch = outline_.at(one->head);
         branch < one && branches < max_branches; ++branch) {
      if (branch->head != one->head) continue;
      add_statement(*branch, into);
      ++branches;
    }
    add_statement(*one, into);
  }
}

void SourceFile::add_gates(int number, SourceLines& into) const {
  for (const Gate& gate : gates_of(outline_, number)) add_with_headers(*gate.statement, into);
}

// The same statement on another arm of an `if` shows that the arms differ in their order.
void SourceFile::add_twins(const SourceStatement& own, SourceLines& into) const {
  const SourceStatement* arm = outline_.at(own.parent);
  if (arm == nullptr || (arm->block != BlockKind::branch && arm->block != BlockKind::later_branch))
    return;
  const std::string text = outline_.text_of(own);
  for (const SourceStatement* other : outline_.clauses_of(*arm)) {
    if (other == arm) continue;
    const auto body = outline_.inside(*other);
    const auto twin = std::ranges::find_if(
        body, [&](const SourceStatement& one) { return outline_.text_of(one) == text; });
    if (twin != body.end()) add_with_headers(*twin, into);
  }
}

void SourceFile::add_handlers(int number, SourceLines& into) const {
  for (const SourceStatement* header : outline_.around(number)) {
    if (header->block != BlockKind::none) continue;
    // A `try`, if clauses follow its body.
    const auto block = outline_.inside(*header);
    bool has_clauses = false;
    for (auto line = lines_.upper_bound(block.empty() ? header->last : block.back().last);
         line != lines_.end(); ++line) {
      const SourceStatement* clause = outline_.at(line->first);
      if (clause == nullptr || clause->first != line->first || clause->parent > header->first)
        continue;
      const bool is_clause = clause->head == header->first;
      // The statement after them shows whether the program goes on.
      if (is_clause || (has_clauses && clause->parent == header->parent))
        add_statement(*clause, into);
      if (!is_clause) break;
      has_clauses = true;
      if (clause->block != BlockKind::handler) continue;
      const auto body = outline_.inside(*clause);
      for (const SourceStatement& one : body.first(std::min(body.size(), max_handler_statements)))
        add_statement(one, into);
      if (!body.empty()) add_with_headers(body.back(), into);
    }
  }
}

void SourceFile::excerpt(int number, SourceLines& into) const {
  if (!lines_.contains(number)) return;
  const auto [known, is_new] = excerpts_.try_emplace(number);
  if (is_new) add_excerpt(number, known->second);
  into.insert(known->second.begin(), known->second.end());
}

void SourceFile::add_excerpt(int number, SourceLines& into) const {
  const SourceStatement* own = outline_.at(number);
  // A part of a statement, such as the end of a long string, could be misread as code.
  for (int near = number - neighbours; near <= number + neighbours; ++near) {
    const SourceStatement* statement = outline_.at(near);
    if (statement == nullptr || statement == own) {
      add_lines(near, near, into);
    } else if (statement->last - statement->first < max_statement_lines) {
      add_statement(*statement, into);
    }
  }
  if (own == nullptr) return;
  add_with_headers(*own, into);
  add_gates(number, into);
  add_twins(*own, into);
  add_handlers(number, into);
  for (const int abort : aborts_) {
    if (const SourceStatement* statement = outline_.at(abort)) add_with_headers(*statement, into);
  }
}

}  // namespace ddpdiag
