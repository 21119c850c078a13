// How strong the evidence for a fact is.
#pragma once

#include <cstdint>

namespace ddpdiag {

enum class Strength : std::uint8_t {
  status,    // Only that something ended badly, or did not finish.
  echo,      // An error or a wait that a peer's trouble brings on.
  hint,      // The shape of the source, a single look, or nothing but a rank's absence.
  majority,  // Most ranks did otherwise, or wait for the accused.
  recorded,  // The deed itself was seen.
  stated,    // The process itself says why it failed.
  proven,
};

}  // namespace ddpdiag
