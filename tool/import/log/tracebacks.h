// A log's tracebacks, as statements.
#pragma once

#include <map>

#include "analyzers/program/traceback_parser.h"
#include "tool/import/log/lines.h"
#include "tool/import/log/signs.h"
#include "tool/import/log/statements.h"

namespace ddpdiag {

// It only passes on that a process failed or was told to end, as a launcher's own does.
bool is_second_hand(const Traceback& traceback);

class ExceptionReader {
 public:
  // `line` is the one that completed it.
  void add(Traceback traceback, const LogLine& line, StatementList& statements);
  // Whether the line is a later one of an exception's message.
  bool read_more(const LogLine& line, const Signs& signs, StatementList& statements);

 private:
  struct Unfinished {
    std::uint64_t order = 0;
    std::size_t column = 0;
    std::string writer;
    int lines = 0;
    bool goes_on = false;  // Whether or not the next line is indented.
  };

  std::map<Rank, Unfinished> unfinished_;  // By label, or -1.
};

}  // namespace ddpdiag
