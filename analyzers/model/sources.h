// What a snapshot holds of the user's source files, and of the variables that they test.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "analyzers/model/stack.h"

namespace ddpdiag {

enum class BlockKind : std::uint8_t {
  none,
  branch,
  later_branch,
  handler,
  cleanup,
  loop,
  function
};
enum class Jump : std::uint8_t { none, next_turn, leaves_loop, returns, raises, exits };

struct SourceStatement {
  int first = 0;  // Its lines.
  int last = 0;
  int parent = 0;  // The first line of the statement that it is indented under, or 0.
  int head = 0;    // For `else`, `except` and the like, that of their `if` or `try`. Else its own.
  BlockKind block = BlockKind::none;
  bool has_inline_body = false;  // As in `if done: break`.
  Jump jump = Jump::none;        // Its own, or that of its inline body.

  bool operator==(const SourceStatement&) const = default;
};

using SourceLines = std::map<int, std::string>;  // By number.

// All are by path.
struct Sources {
  // The text that a report can show: lines that frames point at, their neighbours, and the
  // conditions that they depend on.
  std::map<std::string, SourceLines> lines;
  // Every statement of those files, in order and without its text.
  std::map<std::string, SharedList<SourceStatement>> outlines;
  // Of each file's whole text, to tell copies apart. Too short to test guesses at a secret in it.
  std::map<std::string, std::uint32_t> digests;

  bool operator==(const Sources&) const = default;
};

// What the variables of one condition held when a process last came by it.
struct ConditionValues {
  // The condition's line, and then the user's lines that lead to its function. A helper's
  // argument has another value for each line that calls the helper.
  Stack place;
  // {"self.log_every", "3"}, {"len(boxes)", "0"}, {"x.shape", "[4, 8]"}, {"mask", "None"}.
  std::map<std::string, std::string> values;
};

// The value of an object of which nothing else may be kept.
inline constexpr const char* not_none = "not None";

}  // namespace ddpdiag
