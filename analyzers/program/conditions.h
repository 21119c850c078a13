// Which variables a condition reads, and how it comes out on the values that were read of them.
#pragma once

#include <map>
#include <optional>

#include "analyzers/program/expression.h"

namespace ddpdiag {

// The paths whose values, lengths or shapes it uses: `x` and `self.limit` for
// `x.size(0) < self.limit`.
std::vector<Expression> variables_in(const Expression& condition);

// It is made of what all ranks of a running job share, as `dist.is_initialized()` is.
bool is_same_on_all_ranks(const Expression& condition);

// The names under which ConditionValues has a variable's length, its shape, and that it is a
// loader.
inline std::string length_name(const std::string& path) { return "len(" + path + ")"; }
inline std::string shape_name(const std::string& path) { return path + ".shape"; }
inline std::string loader_name(const std::string& path) {
  return "isinstance(" + path + ", DataLoader)";
}
inline bool is_loader_name(const std::string& name) { return name.ends_with(", DataLoader)"); }

// What is known of one rank.
struct KnownValues {
  std::map<std::string, std::string> values;  // As in ConditionValues.
  std::optional<int> rank;                    // What `dist.get_rank()` gives.
  std::optional<int> world_size;
};

// How many turns a `for` over it has. Nothing if that depends on something unknown.
std::optional<double> turns_over(const Expression& items, const KnownValues& known);

// Nothing if that depends on something unknown.
std::optional<bool> outcome_of(const Expression& condition, const KnownValues& known);

}  // namespace ddpdiag
