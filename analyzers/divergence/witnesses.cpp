#include "analyzers/divergence/witnesses.h"

#include <algorithm>

#include "analyzers/divergence/uses.h"

namespace ddpdiag {
namespace {

// More would only take longer.
constexpr std::size_t max_ranks_asked = 64;

// How often the rank had made the call of `caller` when it made that of `other` once more than
// `earlier` times.
std::optional<std::uint64_t> calls_on_the_way(const Trace& trace, const Side& caller,
                                              const Side& other, std::uint64_t earlier) {
  const auto arrivals = uses_of(trace, other);
  const auto calls = uses_of(trace, caller);
  if (!arrivals || !calls || earlier - arrivals->forgotten >= arrivals->orders.size())
    return std::nullopt;
  return calls->before(arrivals->orders[earlier - arrivals->forgotten]);
}

}  // namespace

Witnesses witnesses_of(const Job& job, const Side& caller, const Side& other) {
  if (caller.call == nullptr || other.call == nullptr) return {};
  const auto arrivals = uses_of(other.trace(), other);
  if (!arrivals) return {};
  const std::uint64_t earlier = arrivals->before(other.call->order);
  const auto own_calls = calls_on_the_way(other.trace(), caller, other, earlier);
  if (!own_calls) return {};

  RankSet with;
  RankSet without;
  std::size_t asked = 0;
  for (const Member& member :
       std::span{job.members}.first(std::min(job.members.size(), max_ranks_asked))) {
    if (caller.ranks.contains(member.rank) || other.ranks.contains(member.rank)) continue;
    const auto calls = calls_on_the_way(member.trace(), caller, other, earlier);
    if (calls == *own_calls + 1) with.insert(member.rank);
    if (calls == *own_calls) without.insert(member.rank);
    ++asked;
  }
  if (with.size() > without.size()) return {.made_the_call = with};
  return {.did_not = 2 * without.size() > asked ? without : RankSet{}};
}

}  // namespace ddpdiag
