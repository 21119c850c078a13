// Picks the lines of a source file that explain one of its lines.
#pragma once

#include "analyzers/program/outline.h"

namespace ddpdiag {

class SourceFile {
 public:
  SourceFile(std::string_view name, std::string_view text);

  // Adds the line's statement, its neighbours, the headers of the blocks around it with their
  // earlier branches, and the nearest statements that jump out of those blocks. Also the handlers
  // of its errors, and where the file aborts a group.
  void excerpt(int number, std::map<int, std::string>& into) const;

 private:
  void add_lines(int first, int last, std::map<int, std::string>& into) const;
  void add_statement(const SourceStatement& statement, std::map<int, std::string>& into) const;
  void add_with_headers(const SourceStatement& statement, std::map<int, std::string>& into) const;
  void add_jumps(int number, std::map<int, std::string>& into) const;
  void add_handlers(int number, std::map<int, std::string>& into) const;

  std::map<int, std::string> lines_;
  Outline outline_;
  std::vector<int> aborts_;
};

}  // namespace ddpdiag
