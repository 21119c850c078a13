// The part of each rank's calls that is replayed. It holds every party of its meetings, and ranks
// of one *role*, which make the same calls, have the same ones in it.
#pragma once

#include <optional>

#include "analyzers/pace/meetings.h"

namespace ddpdiag {

struct Window {
  std::ptrdiff_t first = 0;  // Indices into the rank's calls.
  std::ptrdiff_t end = 0;
  int role = -1;
  std::ptrdiff_t shift = 0;  // An index plus this is the same call on all ranks of the role.
};

// One for each rank, without start-up and without the first `from` seconds of its history. Nothing
// if a rank is left with no calls.
std::optional<std::vector<Window>> windows_of(const Job& job, const TiedRanks& ranks,
                                              const Meetings& meetings,
                                              const std::vector<int>& stages, Seconds from);

}  // namespace ddpdiag
