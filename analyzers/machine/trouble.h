// What a finding says of its own origin, before any reading of the machine is weighed.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/blame/job_facts.h"
#include "analyzers/machine/errors.h"

namespace ddpdiag {

struct Trouble {
  Suspicion suspicion;
  std::string error;        // The text of the culprit's error, if it has one.
  bool is_starved = false;  // The culprit is ready to run, and gets next to no CPU.
};

Trouble trouble_of(const Fact& fact, const JobFacts& facts, std::span<const Statement> statements);

}  // namespace ddpdiag
