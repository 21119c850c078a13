// The stored fields of what a log states.
#pragma once

#include "analyzers/model/statement.h"
#include "tool/bundle/fields/field.h"

namespace ddpdiag::stored {

constexpr auto names(StatementKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"message", "exception", "timeout", "stack", "unclear", "progress", "finish", "aside"});
}

void fields(Is<Statement> auto& value, auto&& visit) {
  FIELD(kind);
  FIELD(text);
  FIELD(rank);
  FIELD(host);
  FIELD(pid);
  FIELD(stack);
  FIELD(group_rank);
  FIELD(survived);
  FIELD(inferred);
}

}  // namespace ddpdiag::stored
