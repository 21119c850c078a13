#include "tool/import/log/tracebacks.h"

#include <algorithm>

#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/messages.h"
#include "analyzers/program/traceback.h"
#include "tool/import/log/messages.h"
#include "tool/import/log/stack_dumps.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

Weight weight_of(const Traceback& traceback, const KnownMessage* row) {
  const bool is_known = row != nullptr && row->kind != MessageKind::harmless;
  const MessageKind kind = is_known ? row->kind : MessageKind::fault;
  if (kind == MessageKind::outside) return {kind, Fatality::certain};
  switch (traceback.fate) {
    case Fate::uncaught:
      return {kind, Fatality::certain};
    case Fate::unknown:
      return {kind, Fatality::likely};
    case Fate::caught:
      return {kind, is_known ? Fatality::likely : Fatality::doubtful, true};
    default:
      return {kind, Fatality::none};
  }
}

// What PyTorch adds to every error of its kind, or what begins another message.
bool adds_nothing(std::string_view rest) {
  constexpr std::string_view starts[] = {"[",
                                         "(",
                                         "===",
                                         "---",
                                         "frame #",
                                         "Exception raised",
                                         "CUDA kernel err",
                                         "HIP kernel err",
                                         "For debugging",
                                         "Compile with",
                                         "Search for `",
                                         "File \"",
                                         "warnings.warn",
                                         "Set the environment"};
  return rest.find_first_not_of("^~") == npos || holds(rest, "%|") ||
         std::ranges::any_of(starts, [&](auto start) { return rest.starts_with(start); });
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

bool is_second_hand(const Traceback& traceback) {
  const KnownMessage* row = find_message(traceback.text);
  return row != nullptr && (row->kind == MessageKind::status || row->kind == MessageKind::outside);
}

void ExceptionReader::add(Traceback traceback, const LogLine& line, StatementList& statements) {
  const std::size_t column = line.text.size() - traceback.text.size();
  const std::string_view prefix = line.text.substr(0, column);
  Statement raised{.kind = StatementKind::exception,
                   .text = traceback.text.substr(0, StatementList::max_text),
                   .rank = traceback.rank,
                   .stack = std::move(traceback.stack),
                   .inferred = traceback.inferred};
  add_named_process(raised, prefix);
  unfinished_.erase(line.rank.value_or(-1));
  const std::string type = exception_in(raised).type;
  if (type.starts_with("KeyboardInterrupt")) {
    statements.add({.text = "KeyboardInterrupt"}, type, {MessageKind::outside});
    raised.text = "interrupted";
    return add_stack(std::move(raised), statements);
  }
  const KnownMessage* row = find_message(raised.text);
  const Weight weight = weight_of(traceback, row);
  if (weight.kind == MessageKind::outside) {
    statements.add({.text = std::move(raised.text)}, type, weight);
    return;
  }
  // Ray's errors give their reason in the later lines.
  const bool goes_on = line.rank || raised.text.ends_with(':') || type.starts_with("ray.");
  StatementList::Entry* entry =
      traceback.is_chained ? statements.latest_of(raised.rank, raised.kind) : nullptr;
  if (entry != nullptr) {
    statements.make_graver(*entry, weight);
    if (!takes_place_of(raised, entry->statement)) return;
    entry->statement = std::move(raised);
    entry->weight.kind = weight.kind;
  } else {
    const std::string subject =
        row != nullptr && row->cause == Cause::collective_mismatch
            ? raised.text.substr(0, 100)
            : type + place_key(raised.stack) + (row != nullptr ? std::string{row->text} : "");
    entry = statements.add(std::move(raised), subject, weight);
  }
  if (entry != nullptr && weight.kind != MessageKind::status)
    unfinished_[line.rank.value_or(-1)] = {entry->order, column, writer_of(prefix), 0, goes_on};
}

bool ExceptionReader::read_more(const LogLine& line, const Signs& signs,
                                StatementList& statements) {
  constexpr int max_later_lines = 8;
  const auto found = unfinished_.find(line.rank.value_or(-1));
  if (found == unfinished_.end()) return false;
  Unfinished& open = found->second;
  StatementList::Entry* entry = statements.with_order(open.order);
  const std::string_view rest = line.text.substr(std::min(open.column, line.text.size()));
  // Four spaces begin the source in another process's traceback.
  const bool is_indented =
      rest.starts_with('\t') || (rest.starts_with("  ") && !rest.starts_with("    "));
  if (entry == nullptr || ++open.lines > max_later_lines || !(open.goes_on || is_indented) ||
      signs.progress || signs.warning || signs.start || adds_nothing(trimmed(rest)) ||
      writer_of(line.text.substr(0, open.column)) != open.writer) {
    unfinished_.erase(found);
    return false;
  }
  Statement& raised = entry->statement;
  if (raised.text.starts_with("ray.")) {
    add_named_process(raised, rest);
  } else {
    open.goes_on = line.rank || rest.ends_with(':');
  }
  const std::string_view more = trimmed(rest);
  const bool reads_on = holds(".:,;?!", raised.text.substr(raised.text.size() - 1)) ||
                        (more.front() >= 'a' && more.front() <= 'z' && !holds(more, ": "));
  raised.text.append(reads_on ? " " : "; ").append(more);
  raised.text.resize(std::min(raised.text.size(), StatementList::max_text));
  return true;
}

}  // namespace ddpdiag
