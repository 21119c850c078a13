// What a divergence means for the program. It is of exactly one kind.
#pragma once

#include "analyzers/evidence/drift.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {

struct DivergenceKind {
  enum class Kind : std::uint8_t {
    none,
    other_models,     // The sides reduce for different DDP instances.
    other_threads,    // Each has two threads that use the group, and another came first.
    other_group,      // They are at one place of the program, in different groups.
    other_arguments,  // They are at one place of the program, with other arguments.
    constructor,      // `side` builds a DDP model and the other does not, or both build other ones.
    drift,            // `side` made extra calls earlier.
    extra_call,       // `side` makes a call that the other passed over.
    left_loop,        // `side` has left a loop that the other is still in.
    skipped_backward,  // `side` went on without reducing the gradients that the other is reducing.
  };

  Kind kind = Kind::none;
  const RankClass* side = nullptr;  // Null when either may be the one.
  bool in_training = false;         // What differs is the number of training steps.
  std::optional<Drift> drift;
};

DivergenceKind classify(const Divergence& divergence, const WaitGraph& graph);

// Each host collected only the lines that its own ranks point at.
Sources sources_of(const RankClass& one, const RankClass& other);
// A rank that waits for the side at the side's own line, but in another group. Null if none does.
const WaitEdge* waiter_in_other_group(const RankClass& side, const WaitGraph& graph);

Phase phase_of(const RankClass& side);
Comparison compare_sides(const RankClass& side, const RankClass& other);

}  // namespace ddpdiag
