// How two call sites stand to each other in the program's loops and branches. Blocks are read from
// the indentation of the source, and no name or condition in it is interpreted.
#pragma once

#include <cstdint>

#include "analyzers/model/snapshot.h"

namespace ddpdiag {

// The line's text without its indentation. Empty if it was not collected.
std::string source_line(const Sources& sources, const std::string& file, int line);

bool is_loop_header(std::string_view text);

// A statement that leaves a loop or ends its turn: `break`, `continue`, `return` or an exit.
bool is_jump(std::string_view text);

enum class Relation : std::uint8_t {
  unknown,
  same_loop,   // Every loop around the other site is around this one too.
  outer_loop,  // Outside the other's innermost loop, but inside one that they share.
  before_loops,
  after_loops,
};

struct Comparison {
  Relation relation = Relation::unknown;
  std::optional<Frame> guard;     // The innermost `if` that only this site is under.
  std::optional<Frame> loop;      // The innermost loop around the other site.
  std::optional<Frame> skip;      // An `if` inside that loop, which the other site is under.
  bool sibling_branches = false;  // The two are on different sides of one `if`.
  bool earlier = false;           // In the function where they part, this site comes first.
};

Comparison compare_sites(const Sources& sources, const Stack& site, const Stack& other);

// The conditions under which the loops around `other` that `site` is not in can be left early, or a
// turn of them can end before it gets to `other`.
std::vector<Frame> ways_out(const Sources& sources, const Stack& site, const Stack& other);

// The conditions under which the loops around `site` end the process.
std::vector<Frame> exits_around(const Sources& sources, const Stack& site);

}  // namespace ddpdiag
