// What an error's own words say about where it comes from.
#pragma once

#include <optional>
#include <string_view>

#include "analyzers/machine/clues.h"

namespace ddpdiag {

// The parts of a machine whose fault could have brought some trouble on.
struct Suspects {
  bool gpu = false;
  bool network = false;
  bool storage = false;
  bool space = false;  // A full file system.
  bool load = false;
};

inline constexpr Suspects any_part{.gpu = true, .network = true, .storage = true};

struct Suspicion {
  FaultOrigin origin = FaultOrigin::unknown;  // Unless a reading of a suspect says otherwise.
  Suspects suspects;
};

// Nothing for an error that is about no part of the machine, or whose words are not known.
std::optional<Suspicion> suspicion_of_error(std::string_view text);

// A port that NCCL saw go down, or a host that Slurm gave up.
std::optional<Clue> clue_in(const Statement& statement);

}  // namespace ddpdiag
