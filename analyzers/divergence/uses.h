// A rank's collectives from one place of the program, in all of its groups.
#pragma once

#include "analyzers/divergence/split.h"

namespace ddpdiag {

struct Uses {
  std::uint64_t forgotten = 0;        // How many have left the trace.
  std::vector<std::uint64_t> orders;  // Of the later ones, rising.

  [[nodiscard]] std::uint64_t before(std::uint64_t order) const;
};

// Of the place and kind of the call of `like`. Nothing if the place is unknown, or if calls were
// lost without being counted.
std::optional<Uses> uses_of(const Trace& trace, const Side& like);

}  // namespace ddpdiag
