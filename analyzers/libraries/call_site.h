// What a call site says about the part of training that a call belongs to.
#pragma once

#include <cstdint>

#include "analyzers/model/trace.h"

namespace ddpdiag {

enum class Phase : std::uint8_t {
  user,  // The program asked for it.
  constructor,
  forward,  // Inside the forward of DDP or FSDP, the wrapped module's own calls included.
  backward,
};

// On a GPU, backward() runs PyTorch's Python hooks, such as FSDP's, on a thread of its own, whose
// stack has no line of the program.
bool is_autograd_hook(const Stack& site);

Phase phase_of(const Stack& site);
Phase phase_of(const Trace& trace, const Call& call);

// Join's shadow calls stand in for another rank's steps.
bool is_join_shadow(const Stack& site);

// Equal for sites with the same lines outside PyTorch, on any host. Empty if there are none. A
// framework's lines count: under `trainer.fit()` every call has the same line of the user's.
std::string place_key(const Stack& site);
bool same_place(const Stack& one, const Stack& other);

// The function that the site's thread was started with, or empty for the main thread.
std::string thread_role(const Stack& site);

}  // namespace ddpdiag
