// Whether a reading bears on a finding or a slowdown. One that does not is never shown.
#pragma once

#include "analyzers/machine/trouble.h"

namespace ddpdiag {

enum class Relevance : std::uint8_t {
  none,
  program,   // The driver lays the fault at the program's door.
  possible,  // Worth telling, and no proof.
  machine,
};

// It shows a broken part, whatever ran on it.
bool is_breakdown(const Reading& reading);

Relevance relevance_to(const Clue& clue, const Finding& finding, const Trouble& trouble,
                       const JobFacts& facts);

// What slows all ranks alike makes none of them late, so `all` are compared.
bool bears_on(const Clue& clue, const Slowdown& slowdown, std::span<const Clue> all,
              std::size_t rank_count);

// The ranks whose GPUs run nothing while those of most others do. A GPU that waits inside NCCL is
// busy, so these have not come to the call.
RankSet idle_among_busy(std::span<const Clue> clues);

}  // namespace ddpdiag
