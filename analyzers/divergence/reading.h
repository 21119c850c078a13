// What a split means for the program: a step that only some ranks take, or a call that only some
// make.
#pragma once

#include "analyzers/divergence/history.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/origin.h"

namespace ddpdiag {

struct Reading {
  enum class Kind : std::uint8_t {
    none,
    same_place,        // The sides are at one place of the program, with other arguments.
    extra_call,        // `side` makes a call that the other passed over.
    left_loop,         // `side` has left a loop that the other is still in.
    skipped_backward,  // `side` went on without the backward that the other is in.
  };

  Kind kind = Kind::none;
  const Side* side = nullptr;  // Null when either may be the one.
  bool in_training = false;    // The loop is one of training steps.
};

Reading read_split(const Split& split);

Phase phase_of(const Side& side);
Comparison compare_sides(const Side& side, const Side& other);

}  // namespace ddpdiag
