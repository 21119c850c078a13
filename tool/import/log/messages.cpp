#include "tool/import/log/messages.h"

#include <fmt/format.h>

#include <utility>

#include "analyzers/libraries/messages.h"
#include "analyzers/libraries/patterns.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

// A process goes on after a warning, or raises too. Launchers and Ray warn of what ends others.
bool is_only_a_warning(const Signs& signs, const KnownMessage& row) {
  return signs.warning && !row.is_wait && row.cause != Cause::rank_killed &&
         row.kind != MessageKind::outside && row.kind != MessageKind::status;
}

bool is_final(const KnownMessage& row, std::string_view text) {
  return !row.is_wait &&
         (row.kind == MessageKind::ending || row.kind == MessageKind::status ||
          row.kind == MessageKind::outside || row.cause == Cause::rank_killed ||
          holds_any(text, {"terminated with exception", "what():", "Fatal Python error"}));
}

// "[PG ID 0 PG GUID 0(default_pg) Rank 2]", or "[Rank 2]" from releases that name no group.
std::optional<Rank> rank_in_words(std::string_view text, bool has_labels) {
  if (const auto rank = leading_rank(after(text, "(default_pg) Rank "))) return rank;
  if (const auto rank = leading_rank(after(text, "[PG 0 Rank "))) return rank;
  return has_labels ? std::nullopt : leading_rank(after(text, "[Rank "));
}

std::string_view quote_of(std::string_view text, const KnownMessage& row) {
  std::size_t first = npos;
  for (const std::string_view part : {row.text, row.also, row.before_ranks}) {
    if (!part.empty()) first = std::min(first, text.find(part));
  }
  return without_prefix(text, first);
}

}  // namespace

void add_named_process(Statement& statement, std::string_view text) {
  static const Pattern pid{R"((?:[( ]pid=|\bpid: |Worker PID: )(\d+))"};
  static const Pattern address{R"((?:, ip=|\bip: |IP address: )(\d[\d.]{5,13}\d))"};
  if (statement.pid == 0) statement.pid = leading_int(pid.find(text).value_or(""));
  if (statement.host.empty()) statement.host = address.find(text).value_or("");
}

Rank MessageReader::owner_of(const LogLine& line) const {
  constexpr std::uint64_t max_lines_between = 2;
  return line.rank.value_or(lines_ <= speaker_.line + max_lines_between ? speaker_.rank : -1);
}

void MessageReader::add_last_error(std::string_view reason, Rank owner, StatementList& statements) {
  StatementList::Entry* error = statements.latest_of(owner, StatementKind::exception);
  if (error == nullptr) error = statements.latest_of(owner, StatementKind::message);
  if (error != nullptr && !holds(error->statement.text, "Last error:") &&
      !holds(reason, "Exception raised"))
    error->statement.text += fmt::format(" Last error: {}", trimmed(reason.substr(0, 300)));
}

bool MessageReader::read(const LogLine& line, const Signs& signs, Statement source,
                         StatementList& statements) {
  const std::string_view text = line.text;
  const Rank label = line.rank.value_or(-1);
  const bool is_of_nccl = source.pid > 0;
  ++lines_;
  has_labels_ |= line.rank.has_value();
  std::optional<LastError> reason;
  if (awaited_ && awaited_->label == label) reason = std::exchange(awaited_, std::nullopt);
  if (text.ends_with("Last error:")) {
    awaited_ = {label, owner_of(line), text.rfind("Last error:")};
    if (find_message(text) == nullptr) return true;
  }

  const KnownMessage* row = signs.source ? nullptr : find_message(text);
  if (row == nullptr && reason)
    add_last_error(text.substr(std::min(reason->column, text.size())), reason->owner, statements);
  if (row == nullptr) return reason.has_value();
  if (row->kind == MessageKind::retraction) statements.see_retraction();
  if (row->kind == MessageKind::harmless || row->kind == MessageKind::retraction ||
      is_only_a_warning(signs, *row))
    return true;

  // NCCL's own lines come without their head, and begin with the place in its source.
  source.text = is_of_nccl ? text : quote_of(text, *row);
  source.rank = line.rank.value_or(rank_in_words(text, has_labels_).value_or(-1));
  // "ncclRemoteError: ..." is the second line of an error.
  if (source.rank < 0 && !is_of_nccl && source.text.starts_with("nccl"))
    source.rank = owner_of(line);
  if (reason) {
    if (source.rank < 0) source.rank = reason->owner;
    if (const auto* raised = statements.latest_of(reason->owner, StatementKind::exception))
      source.stack = raised->statement.stack;
  }
  // Before a report of a death stands the process that reports it.
  const bool is_of_writer = row->accused == Accused::writer;
  if (!is_of_nccl && (is_of_writer || holds(text, "Worker PID: ")))
    add_named_process(source, is_of_writer ? text : after(text, row->text));
  if (!is_of_nccl) see_error_of(source.rank);
  // Each of DETAIL's errors shows other ranks' calls.
  const std::string subject =
      row->cause == Cause::collective_mismatch || row->accused == Accused::named
          ? source.text.substr(0, 80)
          : fmt::format("{}", static_cast<const void*>(row));
  const bool is_certain = is_final(*row, text) || (reason && source.rank >= 0);
  statements.add(std::move(source), subject,
                 {row->kind, is_certain ? Fatality::certain : Fatality::likely});
  return true;
}

}  // namespace ddpdiag
