#include "tool/import/log/messages.h"

#include <fmt/format.h>

#include "analyzers/libraries/messages.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

// PyTorch's "[W312 10:20:30" and "[W socket.cpp:426]": it goes on after those, or raises too.
bool is_pytorch_warning(std::string_view text) {
  const std::size_t at = text.find("[W");
  return at != npos && at + 2 < text.size() && holds(" 0123456789", text.substr(at + 2, 1));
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

bool MessageReader::read(const LogLine& line, Statement source, StatementList& statements) {
  const std::string_view text = line.text;
  const Rank labelled = line.rank.value_or(-1);
  has_labels_ |= line.rank.has_value();
  const bool is_last_error = awaits_last_error_ == labelled;
  if (is_last_error) awaits_last_error_.reset();
  const std::size_t column = last_error_column_;
  if (text.ends_with("Last error:")) {
    awaits_last_error_ = labelled;
    last_error_column_ = text.rfind("Last error:");
  }

  const KnownMessage* row = find_message(text);
  if (row == nullptr && !is_last_error) return false;
  Statement* const raised = statements.latest_of(labelled, StatementKind::exception);
  if (row == nullptr) {
    Statement* error =
        raised != nullptr ? raised : statements.latest_of(labelled, StatementKind::message);
    if (error != nullptr && !holds(error->text, "Last error:") && !holds(text, "Exception raised"))
      error->text +=
          fmt::format(" Last error: {}", trimmed(text.substr(std::min(column, text.size()), 300)));
    return true;
  }
  if (row->kind == MessageKind::harmless || is_pytorch_warning(text)) return true;

  // NCCL's own lines come without their head, and begin with the place in its source.
  source.text = source.pid > 0 ? text : quote_of(text, *row);
  source.rank = line.rank.value_or(rank_in_words(text, has_labels_).value_or(-1));
  if (is_last_error && raised != nullptr) source.stack = raised->stack;
  const bool is_final = row->kind == MessageKind::ending || row->kind == MessageKind::status ||
                        holds(text, "terminated with exception") || holds(text, "what():") ||
                        holds(text, "Fatal Python error") || row->cause == Cause::rank_killed ||
                        (is_last_error && line.rank);
  // Each of DETAIL's errors shows other ranks' calls.
  const std::string subject = row->cause == Cause::collective_mismatch
                                  ? source.text.substr(0, 80)
                                  : fmt::format("{}", static_cast<const void*>(row));
  statements.add(std::move(source), subject, is_final ? Fatality::certain : Fatality::likely);
  return true;
}

}  // namespace ddpdiag
