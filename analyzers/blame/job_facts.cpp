#include "analyzers/blame/job_facts.h"

namespace ddpdiag {
namespace {

// In a job that moves, only calls that were paired with each other can be wrong.
bool is_mispairing(const Divergence& divergence) {
  return divergence.are_paired && divergence.seq != 0 && divergence.odd().member->has_history();
}

}  // namespace

JobFacts::JobFacts(const Job& of, WaitGraph waits)
    : job{of},
      graph{std::move(waits)},
      condition{job.members.empty() ? Condition{} : condition_of(job, graph)},
      divergence{find_divergence(job, graph)} {
  // A part is cut out only of a job that hangs, perhaps before its own waits are old.
  if (!graph.part.empty() && !is_in_trouble()) condition.verdict = Verdict::stalled;
  if (divergence && !is_in_trouble() && !is_mispairing(*divergence)) divergence.reset();
  if (divergence) edit = edit_of(job, *divergence);
  if (!is_in_trouble()) return;
  failures = own_failures(job, graph);
  std::erase_if(failures, [&](const Failure& one) { return !graph.holds(one.member->rank); });
  // DDP's complaint about a peer's model is false if that peer was in another call.
  if (edit.cause != Cause::group_creation_mismatch || edit.maker.phase() == edit.lacker.phase())
    refused_models = find_refused_models(job);
  stuck_gpus = find_stuck_gpus(job);
  network = read_network_state(job);
  for (const Member& member : job.members) {
    if (member.is_gone() || member.is_imported()) continue;
    if (condition.standing.contains(member.rank) || graph.roots.contains(member.rank))
      awaited_ranks.push_back(&member);
  }
}

}  // namespace ddpdiag
