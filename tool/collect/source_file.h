// Picks the lines of a source file that explain one of its lines.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

class SourceFile {
 public:
  enum class Language : bool { python, c };
  SourceFile(std::string_view text, Language language);

  // Adds the line, its neighbours, the start of its statement, and the headers of the blocks around
  // it. An `elif`, `else` or `except` brings the headers of its earlier branches, and a loop
  // the statements that jump out of it.
  void excerpt(int number, std::map<int, std::string>& into) const;

 private:
  struct Line {
    std::string text;
    int statement = 0;  // The line on which its statement starts; 0 if it holds no code.
  };

  [[nodiscard]] const Line& line(int number) const { return lines_[number - 1]; }
  [[nodiscard]] int count() const { return static_cast<int>(lines_.size()); }
  void add_statement(int start, std::map<int, std::string>& into) const;
  // Returns the loops among them.
  std::vector<int> add_with_headers(int start, std::map<int, std::string>& into) const;
  void add_jumps(int loop, std::map<int, std::string>& into) const;

  std::vector<Line> lines_;
};

}  // namespace ddpdiag
