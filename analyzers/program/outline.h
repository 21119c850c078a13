// The statements of a source file, and how they nest, by its indentation and brackets.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analyzers/model/sources.h"

namespace ddpdiag {

// The file's name tells Python from C and its kin.
bool is_python_file(std::string_view file);

// Lines may be missing, as in the excerpts that earlier releases stored.
SharedList<SourceStatement> parse_outline(std::string_view file, const SourceLines& lines);

// The statements are in order, and refer only to earlier ones. Outline needs that.
bool is_sound_outline(std::span<const SourceStatement> statements);

// Adds what another host has of the program.
void merge_sources(Sources& into, const Sources& other);

// A view of one file, which must outlive it.
class Outline {
 public:
  // Empty if the file was not collected.
  Outline(const Sources& sources, const std::string& file);
  Outline(const SourceLines& lines, std::span<const SourceStatement> statements)
      : lines_{&lines}, statements_{statements} {}

  [[nodiscard]] const SourceLines& lines() const { return *lines_; }
  [[nodiscard]] std::span<const SourceStatement> statements() const { return statements_; }

  // Null for a line that holds no code.
  [[nodiscard]] const SourceStatement* at(int line) const;
  // What the line is under within its function, innermost first, the function's header included. A
  // call in a header's own condition is not under it, but one after its colon is.
  [[nodiscard]] std::vector<const SourceStatement*> around(int line) const;
  // All that is indented under it.
  [[nodiscard]] std::span<const SourceStatement> inside(const SourceStatement& header) const;
  // The `def` around the line and its statements. Outside of one, null and those of the file.
  [[nodiscard]] const SourceStatement* function_at(int line) const;
  [[nodiscard]] std::span<const SourceStatement> body_at(int line) const;
  // The `if` or `try` that the header belongs to, and its `elif`, `else` and `except`, in order.
  [[nodiscard]] std::vector<const SourceStatement*> clauses_of(const SourceStatement& header) const;
  // The line is in the statement, or indented under it.
  [[nodiscard]] bool spans(const SourceStatement& header, int line) const;

  // A Python statement on one line, without indentation and comments, as far as its text was kept.
  [[nodiscard]] std::string text_of(const SourceStatement& statement) const;

 private:
  const SourceLines* lines_;
  std::span<const SourceStatement> statements_;
};

}  // namespace ddpdiag
