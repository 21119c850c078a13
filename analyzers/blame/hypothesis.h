// What a cause makes of the facts, with all that is needed to compare it with another's.
#pragma once

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// Of the fact that accuses the culprits.
enum class Strength : std::uint8_t {
  hint,      // The shape of the source, or nothing but their absence.
  majority,  // Most ranks did otherwise.
  recorded,  // The deed itself was seen.
  proven,
};

// The order of events. Trouble at one stage disturbs the whole job, and brings on the later ones.
enum class Stage : std::uint8_t {
  leftover,    // It was there before the job.
  start,       // The ranks look for each other.
  lapse,       // A rank forks badly, or leaves a bucket unreduced.
  exception,   // That sends it into its clean-up.
  group,       // It lacks a group.
  divergence,  // The ranks' calls differ.
  deadlock,    // They hold each other.
  error,       // A library refuses a call.
  end,         // A rank is gone.
  delay,       // A rank is late.
  cycle,       // Ranks wait for each other, though some could go on.
  silence,     // Every rank is there, and nothing finishes.
};

struct Hypothesis {
  Finding finding;
  Stage stage = Stage::silence;
  Strength strength = Strength::hint;
};

}  // namespace ddpdiag
