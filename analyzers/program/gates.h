// The gates of a line: all that can keep a rank from getting to it, within its function.
//
//   for batch in loader:              # a loop, which may end
//       if not batch: continue        # an early exit
//       try:                          # an attempt, which an exception may cut short
//           if step % 10 == 0:        # a branch
//               dist.all_reduce(loss)
#pragma once

#include <optional>

#include "analyzers/program/expression.h"
#include "analyzers/program/outline.h"

namespace ddpdiag {

enum class GateKind : std::uint8_t { branch, exit, loop, attempt, handler };

struct GateTest {
  int line = 0;
  std::string condition;  // Of a `for`, what it goes through. Empty if its text is unknown.
  std::optional<bool> leads_away;  // The outcome that does. Nothing if it is no Python condition.

  bool operator==(const GateTest&) const = default;
};

struct Gate {
  GateKind kind = GateKind::branch;
  // Outermost first. Only an exit under several `if` has several, which must all lead away.
  std::vector<GateTest> tests;
  const SourceStatement* statement = nullptr;  // The header, or an exit's jump.
  Jump jump = Jump::none;                      // How a rank leaves, if by a jump.
  std::string counter;                         // The variable that counts a loop's turns, if any.

  [[nodiscard]] int line() const { return tests.back().line; }
  // Those of its tests, and its counter.
  [[nodiscard]] std::vector<Expression> variables() const;
  bool operator==(const Gate&) const = default;
};

// By line. A loop's exits count wherever they stand in it. Tests that come out alike on all ranks
// are left out.
std::vector<Gate> gates_of(const Outline& outline, int line);

// A thread that goes round a `while` is now and then seen in its condition, which counts as inside.
int line_within_while(const Outline& outline, int line);

// `step` for `for step in range(9)` and `for step, batch in enumerate(loader)`. Else empty.
std::string counter_of(const Outline& outline, const SourceStatement& loop);

}  // namespace ddpdiag
