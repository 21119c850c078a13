#include "analyzers/explain/frameworks.h"

#include "analyzers/explain/divergence_finding.h"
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
  const Edit& edit = facts.edit;
  if (edit.cause != finding.cause) return {};
  if (finding.cause != Cause::skipped_collective) return {&edit.site, &edit.lacker.site()};
  // The advice is to call the library on every rank, so the others must have left that call out.
  if (!edit.is_omission() || edit.kind == EditKind::turns || edit.is_unguarded) return {};
  return {&edit.site};
}

}  // namespace

void use_frameworks_terms(Finding& finding, const JobFacts& facts) {
  const auto fix = frameworks_fix(finding.cause, stacks_of(finding, facts));
  if (!fix) return;
  // A fork in the user's own code says more than advice on a framework's loop.
  if (finding.fork && finding.cause == Cause::uneven_steps) return;
  if (finding.cause == Cause::rank_blocked || (!finding.fork && !facts.edit.is_omission()))
    finding.fix.clear();
  add_advice(finding, std::string{*fix});
}

}  // namespace ddpdiag
