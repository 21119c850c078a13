// The lines that the libraries' tables know, as statements.
#pragma once

#include "tool/import/log/lines.h"
#include "tool/import/log/signs.h"
#include "tool/import/log/statements.h"

namespace ddpdiag {

// Ray and vLLM name a process by "pid=4242" before its lines, and Ray's errors by "pid: 4242".
void add_named_process(Statement& statement, std::string_view text);

class MessageReader {
 public:
  // `source` holds what is known of the line's writer. Returns whether the line was a message.
  bool read(const LogLine& line, const Signs& signs, Statement source, StatementList& statements);
  // That rank (-1 if unknown) has just reported an error.
  void see_error_of(Rank rank) { speaker_ = {rank, lines_}; }

 private:
  // NCCL's reason for an error follows "Last error:", in lines that may lack the rank's label.
  struct LastError {
    Rank label = -1;
    Rank owner = -1;
    std::size_t column = 0;
  };
  struct Speaker {
    Rank rank = -1;
    std::uint64_t line = 0;
  };

  [[nodiscard]] Rank owner_of(const LogLine& line) const;
  static void add_last_error(std::string_view reason, Rank owner, StatementList& statements);

  bool has_labels_ = false;
  std::uint64_t lines_ = 0;
  Speaker speaker_;
  std::optional<LastError> awaited_;
};

}  // namespace ddpdiag
