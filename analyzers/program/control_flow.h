// How two call sites stand to each other in the program's loops and branches. No name or condition
// in the source is interpreted, except to choose which lines to show.
#pragma once

#include <compare>
#include <cstdint>

#include "analyzers/model/snapshot.h"
#include "analyzers/program/outline.h"

namespace ddpdiag {

// The line's text without its indentation. Empty if it was not collected.
std::string source_line(const Sources& sources, const std::string& file, int line);

enum class Relation : std::uint8_t {
  unknown,
  same_loop,   // Every loop around the other site is around this one too.
  outer_loop,  // Outside the other's innermost loop, but inside one that they share.
  before_loops,
  after_loops,  // Or in a branch that goes on to leave them.
};

struct Comparison {
  Relation relation = Relation::unknown;
  std::vector<Frame> loops;       // Those that only the other site stays in, outermost first.
  bool sibling_branches = false;  // The two are on different sides of one `if`.
  bool earlier = false;           // In the function where they part, this site comes first.
};

Comparison compare_sites(const Sources& sources, const Stack& site, const Stack& other);

// The names that the `for` loops around the line assign.
std::vector<std::string> loop_variables(const Sources& sources, const Frame& frame);

// Which of two live stacks is in the later turn of the loops that they share, by those loops'
// variables. Unordered if none was read.
std::partial_ordering compare_turns(const Sources& sources, const Stack& one, const Stack& other);

// The conditions under which the loops around `site` end the process.
std::vector<Frame> exits_around(const Sources& sources, const Stack& site);

// An exception that is in flight at the site goes on afterwards: the site is in a `finally`, in the
// exit of a `with`, or in a handler that raises or exits.
bool is_cleaning_up(const Sources& sources, const Stack& site);

// The innermost `except` around the site. Only an exception leads there.
std::optional<Frame> handler_around(const Sources& sources, const Stack& site);

}  // namespace ddpdiag
