// Cleans a saved log into lines. Timestamps and labels come in too many forms to strip, so readers
// search each line for their markers and treat whatever precedes one as its prefix.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "analyzers/model/rank_set.h"
#include "tool/import/log/signs.h"
#include "tool/import/text/wrapping.h"

namespace ddpdiag {

struct LogLine {
  std::optional<Rank> rank;  // From PyTorch's own label, "[rank3]:".
  std::string_view prefix;   // What precedes that label.
  std::string_view text;     // What follows it, or else the whole line.
  bool follows_gap = false;  // The lines before it were passed over.
};

// Removes colour codes and NULs, and joins what was wrapped. A carriage return ends a line, as does
// the start of another rank's label, since ranks write over each other and over progress bars.
class LineSplitter {
 public:
  static constexpr std::size_t max_line = 1 << 16;

  // Returns what it needs next. In a long log, other lines are passed over in one search.
  using Visit = std::function<Attention(const LogLine&)>;
  enum class Records : unsigned char { none, json };  // What a row may be, besides a line.

  LineSplitter(Visit visit, Records records) : visit_{std::move(visit)}, records_{records} {}

  // A log may come in several pieces of whole lines. The first one shows whether it is wrapped.
  void add(std::string_view piece);
  void finish();

 private:
  void add_wanted(std::string_view text);
  void add_rows(std::string_view text);
  void add_row(std::string_view row, bool is_partial);
  void add_line(std::string_view line);

  Visit visit_;
  Records records_;
  Attention attention_ = Attention::all;
  bool has_gap_ = false;
  std::string buffer_;
  std::optional<Wrapping> wrapping_;
  std::string line_;          // It may go on in the next row.
  std::size_t last_row_ = 0;  // Where in `line_` that starts.
  bool is_partial_ = false;
};

// A prefix without its times: equal for the lines of one writer, where writers are labelled.
std::string writer_of(std::string_view prefix);

// The line from the end of the last label or time that precedes `position`.
std::string_view without_prefix(std::string_view line, std::size_t position);

// The text as UTF-8, if it is UTF-16, as PowerShell's `>` saves it.
std::optional<std::string> from_utf16(std::string_view bytes);

}  // namespace ddpdiag
