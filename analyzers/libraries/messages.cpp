#include "analyzers/libraries/messages.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "analyzers/libraries/patterns.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

bool fits(std::string_view line, std::string_view also) {
  return also.ends_with('$') ? line.ends_with(also.substr(0, also.size() - 1)) : holds(line, also);
}

std::vector<const KnownMessage*> rows_in_order() {
  std::vector<const KnownMessage*> rows;
  // A line often wraps one library's message in another's, and the inner one says more.
  for (const auto table : {ras_messages(), cuda_messages(), nccl_messages(), pytorch_messages(),
                           framework_messages(), launcher_messages(), outside_messages()}) {
    for (const KnownMessage& row : table) rows.push_back(&row);
  }
  std::stable_partition(rows.begin(), rows.end(), [](const KnownMessage* row) {
    return row->kind == MessageKind::harmless || strength_of(row->kind) > Strength::echo;
  });
  return rows;
}

PatternSet patterns_of_rows() {
  std::vector<std::string> texts;
  for (const KnownMessage* row : known_messages()) texts.push_back(literally(row->text));
  return PatternSet{texts};
}

}  // namespace

bool is_error(MessageKind kind) {
  using enum MessageKind;
  return kind != harmless && kind != all_clear && kind != retraction && kind != outside &&
         kind != note;
}

bool is_failure(MessageKind kind) {
  using enum MessageKind;
  return kind == ending || kind == error || kind == fault;
}

Strength strength_of(MessageKind kind) {
  using enum MessageKind;
  switch (kind) {
    case echo:
    case vague:
      return Strength::echo;
    case odd_state:
      return Strength::hint;
    case names_peer:
      return Strength::majority;
    case link:
    case ending:
      return Strength::recorded;
    case error:
    case fault:
      return Strength::stated;
    default:
      return Strength::status;
  }
}

bool explains_more(MessageKind one, MessageKind other) {
  const auto key = [](MessageKind kind) {
    const bool is_own = kind == MessageKind::fault || kind == MessageKind::vague;
    return std::tuple{is_error(kind), is_failure(kind), strength_of(kind), is_own};
  };
  return key(one) > key(other);
}

std::span<const KnownMessage* const> known_messages() {
  static const std::vector<const KnownMessage*> rows = rows_in_order();
  return rows;
}

const KnownMessage* find_message(std::string_view line) {
  static const PatternSet patterns = patterns_of_rows();
  for (const int number : patterns.matches(line)) {
    if (const KnownMessage* row = known_messages()[number]; fits(line, row->also)) return row;
  }
  return nullptr;
}

}  // namespace ddpdiag
