// Picks the lines of a source file that explain one of its lines.
#pragma once

#include "analyzers/program/outline.h"

namespace ddpdiag {

class SourceFile {
 public:
  SourceFile(std::string_view name, std::string_view text);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;

  [[nodiscard]] const SharedList<SourceStatement>& statements() const { return statements_; }
  // With all of the file's text.
  [[nodiscard]] const Outline& outline() const { return outline_; }

  // Adds the line's statement, its neighbours, the headers of the blocks around it with their
  // earlier branches, and the early exits that it depends on. Also the handlers
  // of its errors, and where the file aborts a group.
  void excerpt(int number, SourceLines& into) const;

 private:
  void add_excerpt(int number, SourceLines& into) const;
  void add_lines(int first, int last, SourceLines& into) const;
  void add_statement(const SourceStatement& statement, SourceLines& into) const;
  void add_with_headers(const SourceStatement& statement, SourceLines& into) const;
  void add_gates(int number, SourceLines& into) const;
  void add_twins(const SourceStatement& own, SourceLines& into) const;
  void add_handlers(int number, SourceLines& into) const;

  SourceLines lines_;
  SharedList<SourceStatement> statements_;
  Outline outline_{lines_, statements_.items()};
  std::vector<int> aborts_;
  mutable std::map<int, SourceLines> excerpts_;  // Each look asks for the same ones.
};

}  // namespace ddpdiag
