// The course of one run, apart from its known errors: its start, its progress and its end.
#pragma once

#include <deque>
#include <set>
#include <string>

#include "tool/import/log/lines.h"
#include "tool/import/log/signs.h"
#include "tool/import/log/statements.h"

namespace ddpdiag {

class RunCourse {
 public:
  // Takes the lines that no other reader knows.
  void read(const LogLine& line, const Signs& signs, StatementList& statements);
  // Lines were passed over, which may have shown later progress.
  void see_gap() { last_progress_.clear(); }

  [[nodiscard]] bool awaits_progress(const StatementList& statements) const;
  [[nodiscard]] Finish finish(const StatementList& statements) const;
  [[nodiscard]] int torchruns() const { return torchruns_; }
  // 0 unless all that state it agree.
  [[nodiscard]] int world_size() const { return sizes_.size() == 1 ? *sizes_.begin() : 0; }
  // Those of the kinds `unclear`, `progress` and `finish`.
  [[nodiscard]] std::vector<Statement> statements(const StatementList& list) const;

 private:
  struct Seen {
    std::string text;
    std::uint64_t progress_before = 0;
  };

  void read_progress(std::string_view text, StatementList& statements);
  void read_size(std::string_view text);
  void read_error(std::string_view text, std::uint64_t progress);
  [[nodiscard]] static bool is_outlived(const Seen& error, const StatementList& statements);

  bool is_of_job_ = false;
  int torchruns_ = 0;
  std::set<int> sizes_;
  int spawned_ = 0;  // By DeepSpeed's launcher, which reports each one's exit.
  int exited_ = 0;
  std::optional<Seen> stated_finish_;
  std::optional<Seen> claimed_finish_;
  bool claims_early_ = false;  // The program says that it is done after each of its parts.
  std::deque<Seen> errors_;
  std::string last_progress_;
  std::size_t last_step_ = 0;  // A hash.
};

}  // namespace ddpdiag
