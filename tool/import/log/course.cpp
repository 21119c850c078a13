#include "tool/import/log/course.h"

#include <algorithm>
#include <utility>

#include "analyzers/libraries/patterns.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_course_quote = 300;
// Less than this may be a summary, or a word such as "step" in any text.
constexpr std::uint64_t some_progress = 3;

std::string course_quote(std::string_view text) {
  return std::string{trimmed(text).substr(0, max_course_quote)};
}

}  // namespace

void RunCourse::read(const LogLine& line, const Signs& signs, StatementList& statements) {
  const std::string_view text = line.text;
  if (signs.source) return;
  is_of_job_ |= signs.start || signs.process;
  if (signs.start && holds(text, "Setting OMP_NUM_THREADS")) ++torchruns_;
  if (signs.size) read_size(text);
  const std::uint64_t progress = statements.progress();
  if (signs.finish) {
    exited_ += holds(text, " exits successfully") ? 1 : 0;
    stated_finish_ = {course_quote(text), progress};
  } else if (signs.says_done && !signs.progress) {
    claims_early_ |=
        claimed_finish_ && progress >= claimed_finish_->progress_before + some_progress;
    claimed_finish_ = {course_quote(text), progress};
  } else if (signs.error && !signs.warning && !signs.progress) {
    read_error(text, progress);
  } else if (signs.progress && !holds(text, "wandb: ")) {  // Its closing summary lists the loss.
    read_progress(text, statements);
  }
}

void RunCourse::read_progress(std::string_view text, StatementList& statements) {
  // Ranks go on loading after one of them has failed.
  if (holds(text, "%") &&
      holds_any(text, {"oading ", "Fetching ", "Map:", "Map (", "Capturing "})) {
    is_of_job_ = true;
    return;
  }
  // A progress bar is drawn again with another time, also when its program exits.
  static const Pattern bar_count{R"(\| *(\d+/\d+) \[)"};
  const std::string_view step = holds(text, "%|") ? bar_count.find(text).value_or(text) : text;
  const std::size_t hash = std::hash<std::string_view>{}(step);
  if (std::exchange(last_step_, hash) != hash) statements.see_progress();
  last_progress_ = trimmed(text).substr(0, max_course_quote);
}

void RunCourse::read_size(std::string_view text) {
  if (const auto size = stated_world_size(text); size && sizes_.size() < 2) sizes_.insert(*size);
  const int spawned = leading_rank(after(text, "num_local_procs=")).value_or(0);
  spawned_ = std::min(spawned_ + spawned, max_world_size);
}

void RunCourse::read_error(std::string_view text, std::uint64_t progress) {
  constexpr std::size_t max_errors = 3;
  Seen error{course_quote(text), progress};
  std::erase_if(errors_, [&](const Seen& other) { return other.text == error.text; });
  if (errors_.size() == max_errors) errors_.pop_front();
  errors_.push_back(std::move(error));
}

bool RunCourse::is_outlived(const Seen& error, const StatementList& statements) {
  return statements.progress() >= error.progress_before + some_progress;
}

bool RunCourse::awaits_progress(const StatementList& statements) const {
  const auto is_recent = [&](const std::optional<Seen>& one) {
    return one && statements.progress() < one->progress_before + StatementList::progress_of_a_run;
  };
  return is_recent(stated_finish_) || is_recent(claimed_finish_) ||
         (!errors_.empty() && !is_outlived(errors_.back(), statements));
}

Finish RunCourse::finish(const StatementList& statements) const {
  const std::uint64_t progress = statements.progress();
  // One rank that exits well may leave the others waiting.
  if (exited_ > 0 && exited_ < (spawned_ > 0 ? spawned_ : world_size())) return Finish::none;
  if (stated_finish_ &&
      progress < stated_finish_->progress_before + StatementList::progress_of_a_run)
    return Finish::stated;
  const bool is_believable = claimed_finish_ && !claims_early_ &&
                             claimed_finish_->progress_before >= some_progress &&
                             progress < claimed_finish_->progress_before + some_progress &&
                             (errors_.empty() || is_outlived(errors_.back(), statements));
  return is_believable ? Finish::claimed : Finish::none;
}

std::vector<Statement> RunCourse::statements(const StatementList& list) const {
  std::vector<Statement> all;
  const Finish how = finish(list);
  for (const Seen& error : errors_) {
    if (!is_outlived(error, list)) all.push_back({StatementKind::unclear, error.text});
  }
  if (list.progress() >= some_progress || (is_of_job_ && all.empty()))
    all.push_back({StatementKind::progress, last_progress_});
  if (how != Finish::none) {
    const std::optional<Seen>& line = how == Finish::stated ? stated_finish_ : claimed_finish_;
    all.push_back({StatementKind::finish, line.value_or(Seen{}).text});
  }
  return all;
}

}  // namespace ddpdiag
