// The statements of one run while its log is read: each once, with whether the job outlived it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analyzers/libraries/messages.h"
#include "analyzers/model/statement.h"
#include "analyzers/program/traceback_parser.h"

namespace ddpdiag {

// How sure it is that what a statement reports ended its process.
enum class Fatality : std::uint8_t {
  certain,
  likely,    // Unless progress goes on for long.
  doubtful,  // Unless there is progress at all.
  none,
};

// What it takes to judge whether the job outlived a statement.
struct Weight {
  MessageKind kind = MessageKind::harmless;
  Fatality fatality = Fatality::certain;
  bool is_caught = false;  // An exception that the program printed itself.
};

// How the log says that the run ended, if it has finished.
enum class Finish : std::uint8_t {
  none,
  claimed,  // By the program or its script, which may say so after a failure too.
  stated,   // By a launcher or a framework.
};

class StatementList {
 public:
  static constexpr std::size_t max_statements = 1 << 15;
  static constexpr std::size_t max_text = 2000;
  // With this much progress after its end, what goes on is another run.
  static constexpr std::uint64_t progress_of_a_run = 20;
  // A program that starts prints so many, and ranks that fail together fewer in between.
  static constexpr std::uint64_t lines_of_a_start = 40;

  struct Entry {
    Statement statement;
    Weight weight;
    std::uint64_t order = 0;
    std::uint64_t progress_before = 0;
    std::uint64_t lines_before = 0;
    std::string key;
  };

  // A statement with the process and the `subject` of an earlier one takes its place, if the job
  // got over that one or it is a stack. One without a subject is always new. Null if it is not
  // kept.
  Entry* add(Statement statement, std::string_view subject, Weight weight);
  // The latest one of that rank (-1 for unknown) that holds `words`, if it is among the last few.
  Entry* latest_of(Rank rank, StatementKind kind, std::string_view words = {});
  Entry* with_order(std::uint64_t order);
  void make_graver(Entry& entry, Weight weight);

  void see_progress() { ++progress_; }
  // One that is no part of an error.
  void see_lines(std::uint64_t count) { lines_ += count; }
  // That process has made or destroyed a communicator, whatever it warned of before.
  void see_success(const std::string& host, int pid);
  // What was reported as a wait has ended.
  void see_retraction();
  // A process of the run is known to be gone, or to be going.
  void see_end() { progress_at_end_ = progress_; }

  [[nodiscard]] std::uint64_t progress() const { return progress_; }
  [[nodiscard]] bool has_ended() const { return progress_at_end_.has_value(); }
  [[nodiscard]] bool is_ended_from_outside() const { return is_ended_from_outside_; }
  // The latest that nothing caught, unless the job has gone on.
  [[nodiscard]] const Entry* fatal_exception() const;
  [[nodiscard]] std::uint64_t lines_since(const Entry& entry) const {
    return lines_ - entry.lines_before;
  }
  [[nodiscard]] bool has_moved_since_end() const;
  // More progress may still change a judgement.
  [[nodiscard]] bool awaits_progress() const;
  [[nodiscard]] std::size_t dropped() const { return dropped_; }

  // `has_failed`: a launcher or a watchdog has said so.
  std::vector<Statement> finish(Finish finish, bool has_failed) &&;

 private:
  [[nodiscard]] bool was_outlived(const Entry& entry) const;
  [[nodiscard]] bool is_excused(const Entry& entry, Finish finish) const;
  void make_room();

  std::map<std::uint64_t, Entry> entries_;           // By order.
  std::map<std::string, std::uint64_t> by_key_;      // "host pid rank subject".
  std::map<std::string, std::uint64_t> first_seen_;  // Progress before a caught exception's first.
  std::uint64_t orders_ = 0;
  std::uint64_t progress_ = 0;
  std::uint64_t progress_at_error_ = 0;
  std::optional<std::uint64_t> progress_at_end_;
  std::optional<std::uint64_t> uncaught_;  // The order of the latest such exception.
  std::uint64_t lines_ = 0;
  std::size_t dropped_ = 0;
  bool is_ended_from_outside_ = false;
  Stack last_stack_;
};

}  // namespace ddpdiag
