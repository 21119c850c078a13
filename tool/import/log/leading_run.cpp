#include "tool/import/log/leading_run.h"

#include <algorithm>

#include "analyzers/libraries/messages.h"

namespace ddpdiag {
namespace {

bool shows_failure(const LoggedRun& run) {
  return !run.watchdog.empty() || !run.endings.summarised.empty() ||
         std::ranges::any_of(run.statements, [](const Statement& one) {
           if (one.survived) return false;
           const KnownMessage* row =
               one.kind == StatementKind::message ? find_message(one.text) : nullptr;
           return one.kind == StatementKind::exception || (row != nullptr && is_error(row->kind));
         });
}

bool shows_outcome(const LoggedRun& run) {
  return run.has_moved || shows_failure(run) ||
         std::ranges::any_of(run.statements, [](const Statement& one) {
           const KnownMessage* row = find_message(one.text);
           return one.kind == StatementKind::finish ||
                  (row != nullptr && row->kind == MessageKind::outside);
         });
}

// A script starts another program as soon as one has failed. A person who tries again starts the
// same one, or takes longer.
bool is_next_stage(const LoggedRun& later, const LoggedRun& earlier) {
  constexpr int max_minutes_between = 5;
  const std::optional<int> start = later.start_minute ? later.start_minute : later.minute;
  return !later.script.empty() && !earlier.script.empty() && later.script != earlier.script &&
         (!start || !earlier.minute || *start - *earlier.minute <= max_minutes_between);
}

}  // namespace

void set_other_runs_aside(std::span<LoggedRun* const> runs) {
  if (runs.size() < 2) return;
  std::size_t leader = runs.size() - 1;
  while (leader > 0 && !shows_outcome(*runs[leader])) --leader;
  const std::size_t last = leader;
  while (leader > 0 && shows_failure(*runs[leader]) && shows_failure(*runs[leader - 1]) &&
         is_next_stage(*runs[leader], *runs[leader - 1]))
    --leader;
  for (std::size_t index = 0; index <= last; ++index) {
    if (index == leader) continue;
    runs[index]->statements.push_back(
        {StatementKind::aside, index < leader ? "The log has a later run."
                                              : "An earlier stage had failed before this one."});
  }
}

}  // namespace ddpdiag
