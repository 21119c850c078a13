// A time limit, a cancellation or Ctrl-C. It is the cause only of a job that was not in trouble.
#include <fmt/core.h>

#include <algorithm>

#include "analyzers/logs/extractors.h"
#include "analyzers/logs/sources.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// Ctrl-C prints the stacks of any job, wherever its ranks are. Nobody dumps those of a sound one.
bool shows_hang_or_error(const LoggedJob& log, const Statement& end) {
  const Statements stacks = statements_of(log.statements, StatementKind::stack);
  const bool are_interrupted =
      std::ranges::all_of(stacks, [](const Statement* one) { return one->text == "interrupted"; });
  if (are_interrupted ? stacks_show_wait(log) : fact_of_stacks(log).has_value()) return true;
  const bool has_moved = !statements_of(log.statements, StatementKind::progress).empty();
  if (!has_moved && fact_of_unfinished_init(log)) return true;
  // srun may report its tasks' deaths before Slurm gives its reason for them.
  const bool has_reason = holds(end.text, "DUE TO ");
  return std::ranges::any_of(log.statements, [&](const Statement& one) {
    if (one.kind == StatementKind::timeout) return true;
    const MessageKind kind = kind_of(one);
    const bool is_early_report =
        has_reason && kind == MessageKind::status && holds(one.text, "srun");
    return !one.survived && is_error(kind) && !is_early_report;
  });
}

}  // namespace

std::optional<Fact> fact_of_outside_end(const LoggedJob& log) {
  const Statement* told = nullptr;
  const KnownMessage* row = nullptr;
  for (const Statement& statement : log.statements) {
    if (kind_of(statement) != MessageKind::outside) continue;
    const KnownMessage* own = find_message(statement.text);
    if (row != nullptr && row <= own) continue;
    told = &statement;
    row = own;
  }
  if (row == nullptr || row->fix.empty() || shows_hang_or_error(log, *told)) return std::nullopt;
  Finding finding{.cause = Cause::ended_from_outside,
                  .summary = std::string{row->meaning},
                  .evidence = {"The log says: " + quoted(*told)},
                  .fix = std::string{row->fix},
                  .origin = FaultOrigin::outside};
  const Statements stacks = statements_of(log.statements, StatementKind::stack);
  if (!stacks.empty() && !at_place(*stacks[0]).empty())
    finding.evidence.push_back(
        fmt::format("It found {}{}.", who_made({stacks[0]}), at_place(*stacks[0])));
  const Statements progress = statements_of(log.statements, StatementKind::progress);
  if (!progress.empty() && !progress.back()->text.empty())
    finding.evidence.push_back("Its last progress: " + quoted(*progress.back()));
  finding.evidence.emplace_back(
      "The log shows no hang or fatal error before that. A job that hung in silence looks the "
      "same.");
  return Fact{
      .finding = std::move(finding), .strength = Strength::stated, .verdict = Verdict::failed};
}

}  // namespace ddpdiag
