// One function for each cause, in a file of its name. Each gives a hypothesis if the facts fit it.
// All are asked, in no order that matters.
#pragma once

#include <span>

#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

using Explanation = std::optional<Hypothesis>;
using CauseRule = Explanation (*)(const JobFacts&);

// A job that moves, or ended well, may still have paired the wrong calls.
#define DDPDIAG_CAUSES_IN_ANY_JOB(X) \
  X(collective_mismatch)             \
  X(group_creation_mismatch)         \
  X(interleaved_models)              \
  X(skipped_collective)              \
  X(thread_race)                     \
  X(uneven_steps)                    \
  X(unused_parameters)

#define DDPDIAG_CAUSES_OF_TROUBLE(X) \
  X(device_error)                    \
  X(fork_after_init)                 \
  X(order_cycle)                     \
  X(rank_absent)                     \
  X(rank_blocked)                    \
  X(rank_busy)                       \
  X(rank_exited)                     \
  X(rank_killed)                     \
  X(rank_stopped)                    \
  X(rendezvous)                      \
  X(stale_process)                   \
  X(transport_stall)

#define DDPDIAG_DECLARE_CAUSE(name) Explanation name(const JobFacts& facts);
DDPDIAG_CAUSES_IN_ANY_JOB(DDPDIAG_DECLARE_CAUSE)
DDPDIAG_CAUSES_OF_TROUBLE(DDPDIAG_DECLARE_CAUSE)

// Those that a job in this state may have.
std::vector<CauseRule> causes_for(const JobFacts& facts);

// The root cause first.
std::vector<Finding> findings_of(const JobFacts& facts, std::span<const CauseRule> causes);

}  // namespace ddpdiag
