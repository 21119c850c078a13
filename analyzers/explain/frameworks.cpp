#include "analyzers/explain/frameworks.h"

#include "analyzers/libraries/frameworks.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

// The stacks that a finding is about: where the odd call was made, or where the culprit is.
std::vector<const Stack*> stacks_of(const Finding& finding, const JobFacts& facts) {
  if (finding.cause == Cause::rank_blocked) {
    const Thread* thread = leading_thread(*facts.job.member(finding.culprits.front()));
    return thread != nullptr ? std::vector{&thread->python} : std::vector<const Stack*>{};
  }
  if (!facts.divergence) return {};
  const DivergenceKind& reading = facts.reading;
  if (finding.cause == Cause::skipped_collective) {
    if (reading.drift) return {reading.drift->site};
    if (reading.kind == DivergenceKind::Kind::left_loop) return {};
    if (reading.side != nullptr) return {&reading.side->site()};
  }
  return {&facts.divergence->odd().site(), &facts.divergence->usual().site()};
}

}  // namespace

void use_frameworks_terms(Finding& finding, const JobFacts& facts) {
  if (const auto fix = frameworks_fix(finding.cause, stacks_of(finding, facts))) finding.fix = *fix;
}

}  // namespace ddpdiag
