#include "analyzers/blame/lost_ranks.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/sides.h"

namespace ddpdiag {
namespace {

bool holds_without(const Fact& fact, const RankSet& lost) {
  const Finding& finding = fact.finding;
  RankSet at_most = finding.culprits;
  at_most.insert(lost);
  if (fact.is_comparison && !is_outnumbered(at_most, finding.victims)) return false;
  return finding.cause != Cause::rendezvous && finding.culprits.without(lost) == finding.culprits;
}

// A living rank is still seen when its ring is lost, but not all of its calls.
RankSet ranks_without_ring(const Job& job) {
  std::vector<Rank> ranks;
  for (const Member& member : job.members) {
    if (member.process->trace.source != TraceSource::shim) ranks.push_back(member.rank);
  }
  return ranks.size() < job.members.size() ? RankSet{std::move(ranks)} : RankSet{};
}

}  // namespace

void doubt_blame(std::vector<Fact>& told, const Job& job) {
  RankSet lost = ranks_without_ring(job);
  lost.insert(job.unseen_ranks());
  if (lost.empty() || told.empty()) return;
  const bool has_root = holds_without(told.front(), lost);
  std::erase_if(told, [&](const Fact& one) { return !holds_without(one, lost); });
  if (has_root) return;
  const Finding finding{
      .cause = Cause::rank_absent,
      .summary = fmt::format(
          "the input is damaged and lacks the calls of {}, so no rank is blamed.", lost.text()),
      .fix = "copy the damaged file again, or run the job again under `ddpdiag run`."};
  told = {Fact{finding}};
}

}  // namespace ddpdiag
