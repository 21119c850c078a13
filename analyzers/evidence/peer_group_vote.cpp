#include "analyzers/evidence/peer_group_vote.h"

#include "analyzers/evidence/site_call_counts.h"

namespace ddpdiag {

PeerGroupVote peer_group_vote(const Job& job, const RankClass& caller, const RankClass& other) {
  if (caller.call == nullptr || other.call == nullptr) return {};
  SiteCallCounts counts;
  const auto earlier = counts.before(other.trace(), other, other.call->order);
  const auto own_calls = counts.before(other.trace(), caller, other.call->order);
  if (!earlier || !own_calls) return {};

  RankSet with;
  RankSet without;
  std::size_t asked = 0;
  for (const Member& member : job.members) {
    if (caller.ranks.contains(member.rank) || other.ranks.contains(member.rank)) continue;
    // How often it had made the call of `caller` when it came as far as `other` is.
    const auto arrival = counts.order_of(member.trace(), other, *earlier);
    const auto calls = arrival ? counts.before(member.trace(), caller, *arrival) : std::nullopt;
    if (calls == *own_calls + 1) with.insert(member.rank);
    if (calls == *own_calls) without.insert(member.rank);
    ++asked;
  }
  if (with.size() > without.size()) return {.made_the_call = with};
  return {.did_not = 2 * without.size() > asked ? without : RankSet{}};
}

}  // namespace ddpdiag
