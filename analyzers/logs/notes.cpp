#include "analyzers/logs/notes.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/logs/extractors.h"
#include "analyzers/logs/sources.h"

namespace ddpdiag {
namespace {

std::string excerpt(const Statement& statement) {
  constexpr std::size_t max_quote = 200;
  return quoted(statement, max_quote);
}

const Statement* last_of(const LoggedJob& log, auto fits) {
  const auto last = std::find_if(log.statements.rbegin(), log.statements.rend(), fits);
  return last == log.statements.rend() ? nullptr : &*last;
}

const Statement* last_of_kind(const LoggedJob& log, StatementKind kind) {
  return last_of(log, [&](const Statement& one) { return one.kind == kind; });
}

const Statement* last_message(const LoggedJob& log, MessageKind kind) {
  return last_of(log, [&](const Statement& one) { return kind_of(one) == kind; });
}

std::vector<std::string> last_errors(const LoggedJob& log) {
  std::vector<std::string> quotes;
  for (const Statement* error : statements_of(log.statements, StatementKind::unclear)) {
    if (!error->survived)
      quotes.push_back("An error that ddpdiag does not know: " + excerpt(*error));
  }
  return quotes;
}

std::optional<std::string> note_on_end(const LoggedJob& log) {
  if (const Statement* finish = last_of_kind(log, StatementKind::finish))
    return "The run finished. The log says: " + excerpt(*finish);
  if (const Statement* end = last_message(log, MessageKind::outside)) {
    return fmt::format("The log shows no failure before {}", find_message(end->text)->meaning);
  }
  const Statement* progress = last_of_kind(log, StatementKind::progress);
  if (progress == nullptr) return std::nullopt;
  return "The log shows neither a failure nor the run's end. A job that hangs in silence leaves "
         "such a log too: `ddpdiag attach` tells them apart." +
         (progress->text.empty() ? "" : " Its last progress: " + excerpt(*progress));
}

std::vector<std::string> notes_without_finding(const LoggedJob& log) {
  std::vector<std::string> notes;
  if (const Statement* check = last_message(log, MessageKind::all_clear))
    notes.emplace_back(find_message(check->text)->meaning);
  if (const auto note = note_on_stacks(log)) notes.push_back(*note);
  std::ranges::move(last_errors(log), std::back_inserter(notes));
  if (const auto note = note_on_end(log)) notes.push_back(*note);
  if (const Statement* error = last_of(log, [](const auto& one) { return is_error(kind_of(one)); }))
    notes.push_back("The job went on after this error: " + excerpt(*error));
  return notes;
}

}  // namespace

bool is_explained_by(const Fact* root) {
  return root != nullptr &&
         (root->effect != Effect::symptom || root->strength >= Strength::recorded);
}

std::vector<std::string> notes_of(const LoggedJob& log, const Fact* root) {
  std::vector<std::string> notes;
  if (root == nullptr) notes = notes_without_finding(log);
  const Statement* warning = last_message(log, MessageKind::note);
  if (warning != nullptr && !is_explained_by(root))
    notes.push_back(
        fmt::format(fmt::runtime(find_message(warning->text)->meaning), excerpt(*warning)));
  const Statement* end = last_message(log, MessageKind::outside);
  if (end != nullptr && root != nullptr && root->finding.cause != Cause::ended_from_outside &&
      root->strength < Strength::recorded)
    notes.push_back(fmt::format("In the end, {}", find_message(end->text)->meaning));
  if (const Statement* aside = last_of_kind(log, StatementKind::aside))
    notes.push_back(aside->text);
  return notes;
}

void add_last_errors(Finding& finding, const LoggedJob& log) {
  std::ranges::move(last_errors(log), std::back_inserter(finding.evidence));
}

}  // namespace ddpdiag
