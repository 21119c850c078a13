// The statements of one run while its log is read: each once, with whether the job outlived it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analyzers/model/statement.h"
#include "analyzers/program/traceback_parser.h"

namespace ddpdiag {

// How sure it is that what a statement reports ended its process.
enum class Fatality : std::uint8_t {
  certain,
  likely,    // Unless the log goes on for long.
  doubtful,  // Unless the log goes on at all.
  none,
};

class StatementList {
 public:
  static constexpr std::size_t max_statements = 1 << 15;
  static constexpr std::size_t max_text = 2000;

  // A statement with the process and the `subject` of an earlier one takes its place, if the job
  // got over that one or it is a stack. One without a subject is always new.
  void add(Statement statement, std::string_view subject, Fatality fatality);
  // The latest one of that rank (-1 for unknown) that holds `words`, if it is among the last few.
  Statement* latest_of(Rank rank, StatementKind kind, std::string_view words = {});

  [[nodiscard]] bool empty() const { return entries_.empty(); }

  void see_sign_of_life(std::string_view line);
  // That process has made or destroyed a communicator, whatever it warned of before.
  void see_success(const std::string& host, int pid);

  std::vector<Statement> finish() &&;

 private:
  struct Entry {
    Statement statement;
    Fatality fatality = Fatality::certain;
    std::uint64_t signs_before = 0;
  };

  [[nodiscard]] bool was_survived(const Entry& entry) const;

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> by_key_;  // "host pid rank subject".
  std::uint64_t signs_of_life_ = 0;
  std::size_t last_sign_ = 0;  // A hash.
  Stack last_stack_;
};

}  // namespace ddpdiag
