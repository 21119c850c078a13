// What `py-spy dump` and Python's faulthandler print: of each process, the main thread's stack.
#pragma once

#include <map>
#include <string>

#include "tool/import/log/lines.h"
#include "tool/import/log/statements.h"

namespace ddpdiag {

// Leaves out launchers and workers, which are no ranks.
void add_stack(Statement stack, StatementList& statements);

class StackDumpReader {
 public:
  // Whether the line is part of a dump.
  bool read(const LogLine& line, StatementList& statements);
  [[nodiscard]] bool is_inside() const { return !dumps_.empty(); }
  void finish(StatementList& statements);

 private:
  struct Dumped {
    Statement process;
    std::vector<Frame> frames;  // Of the thread that is being listed.
    bool is_py_spy = false;
    bool has_crashed = false;  // In that thread.
  };

  Dumped& dump_of(const LogLine& line, std::size_t column);
  static void end_thread(Dumped& dump, StatementList& statements);
  bool read_process(const LogLine& line, StatementList& statements);
  bool read_thread(const LogLine& line, StatementList& statements);
  bool read_frame(const LogLine& line);

  std::map<std::string, Dumped> dumps_;  // By writer.
  std::string latest_;
  std::string heading_;  // The line before, which may be one such as "=== rank 3 ===".
  int other_lines_ = 0;  // Since the last one of a dump.
};

}  // namespace ddpdiag
