#include "analyzers/blame/positions.h"

namespace ddpdiag {
namespace {

const Call* awaited_call(const JobFacts& facts, Rank rank) {
  const WaitEdge* edge = facts.graph.edge_of(rank);
  return edge != nullptr ? edge->call : nullptr;
}

// Null if the rank left the job instead.
const Call* call_on_side(const JobFacts& facts, const RankClass& side, std::uint64_t seq,
                         Rank rank) {
  if (side.call == nullptr || rank == side.member->rank) return side.call;
  if (seq == 0) return awaited_call(facts, rank);
  const GroupEndpoint* end = side.group->end_of(rank);
  return end != nullptr ? end->collective(seq) : nullptr;
}

}  // namespace

When before_waits(const JobFacts& facts, const RankSet& ranks) {
  When when = at(point::after_calls, ranks);
  for (auto& [rank, place] : when) {
    if (const Call* call = awaited_call(facts, rank)) place = point::before_call(call->order);
  }
  return when;
}

Fact disagreement(Finding finding, Strength strength, const JobFacts& facts) {
  Fact fact{.finding = std::move(finding), .strength = strength, .is_comparison = true};
  if (!facts.divergence) {
    fact.when = at(point::before_call(0), fact.finding.culprits);
    fact.cleared = facts.job.ranks().without(fact.finding.culprits);
    return fact;
  }
  const Divergence& divergence = *facts.divergence;
  for (const RankClass& side : divergence.sides) {
    for (const Rank rank : side.ranks) {
      const Call* call = call_on_side(facts, side, divergence.seq, rank);
      fact.when[rank] = call != nullptr ? point::at_call(call->order) : point::after_calls;
    }
  }
  if (!divergence.unfinished && !facts.is_deadlocked())
    fact.effect = divergence.gave_wrong_data() ? Effect::wrong_data : Effect::none;
  return fact;
}

}  // namespace ddpdiag
