// The fork: the line at which one side went on to a call, and the other went elsewhere. A line is
// *the* fork only if evidence picks it. Otherwise a few candidates remain.
#pragma once

#include "analyzers/job/job.h"
#include "analyzers/model/diagnosis.h"
#include "analyzers/program/gates.h"

namespace ddpdiag {

// One side, and the site of its first call after the last common one.
struct Way {
  const Member* member = nullptr;  // It stands for all of `ranks`.
  RankSet ranks;
  Stack site;  // Empty if it has left the job, or is in no call.
};

struct ForkLine {
  GateKind kind = GateKind::branch;  // `handler` also for the line that raised an exception.
  Location location;                 // Its rank is the lacker's.
  std::string condition;             // Empty if it has none, or its text is unknown.
  Jump jump = Jump::none;            // How the lacker left, if by a jump.
  bool leaves_loop = false;          // The lacker would have left a loop that the maker is in.
  int call_line = 0;                 // The line of that function which leads to the maker's call.
  std::vector<RankValue> values;
  bool is_over_loader = false;  // A loop that goes through a DataLoader, by its type.
};

struct Parting {
  std::vector<ForkLine> candidates;  // In the order in which a rank comes by them.
  bool is_certain = false;           // Evidence picked one, and no other is listed.
  bool is_swap = false;              // Each side's arm goes on to the line that the other is at.
  RankSet makers;
  RankSet lackers;

  // Null unless it is certain.
  [[nodiscard]] const ForkLine* fork() const { return is_certain ? &candidates.front() : nullptr; }
};

// `maker` made a call that `lacker` did not. `last_common` is the site of the last call that both
// made, if that is known. Without `is_current` the ranks have gone on since, so that their stacks
// and variables say nothing.
Parting find_fork(const Job& job, const Way& maker, const Way& lacker, const Stack& last_common,
                  bool is_current);

}  // namespace ddpdiag
