#include "tool/import/log/tracebacks.h"

#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/messages.h"
#include "analyzers/program/traceback.h"
#include "tool/import/log/stack_dumps.h"

namespace ddpdiag {
namespace {

Fatality fatality_of(const Traceback& traceback, const KnownMessage* row) {
  if (traceback.fate == Fate::uncaught || (row != nullptr && row->cause == Cause::rank_killed))
    return Fatality::certain;
  if (traceback.fate != Fate::unknown) return Fatality::none;
  if (row != nullptr) return Fatality::likely;
  // Programs also print the errors that they handle.
  return traceback.is_bare ? Fatality::none : Fatality::doubtful;
}

// Of a chain, the last is what ended the process, unless it only follows from the one before.
bool takes_place_of(const Statement& raised, const Statement& before) {
  const KnownMessage* row = find_message(raised.text);
  const KnownMessage* earlier = find_message(before.text);
  if (row != nullptr && earlier != nullptr && explains_more(row->kind, earlier->kind)) return true;
  return !is_secondary(exception_in(raised)) &&
         (row == nullptr || !explains_more(MessageKind::vague, row->kind)) &&
         (earlier == nullptr || !explains_more(earlier->kind, MessageKind::status));
}

}  // namespace

void add_traceback(Traceback traceback, StatementList& statements) {
  Statement raised{.kind = StatementKind::exception,
                   .text = traceback.text.substr(0, StatementList::max_text),
                   .rank = traceback.rank,
                   .stack = std::move(traceback.stack),
                   .inferred = traceback.inferred};
  const std::string type = exception_in(raised).type;
  if (type.starts_with("KeyboardInterrupt")) {
    // Ctrl-C on a job that hangs prints where each rank was.
    raised.text.clear();
    return add_stack(std::move(raised), statements);
  }
  if (Statement* before =
          traceback.is_chained ? statements.latest_of(raised.rank, raised.kind) : nullptr) {
    if (takes_place_of(raised, *before)) *before = std::move(raised);
    return;
  }
  const KnownMessage* row = find_message(traceback.text);
  const std::string subject =
      row != nullptr && row->cause == Cause::collective_mismatch
          ? raised.text.substr(0, 100)
          : type + place_key(raised.stack) + (row != nullptr ? std::string{row->text} : "");
  statements.add(std::move(raised), subject, fatality_of(traceback, row));
}

}  // namespace ddpdiag
