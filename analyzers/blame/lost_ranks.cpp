#include "analyzers/blame/lost_ranks.h"

#include <fmt/core.h>

#include <algorithm>

namespace ddpdiag {
namespace {

bool holds_without(const Finding& finding, const RankSet& lost) {
  // The causes up to this one are disagreements, in which the lost ranks may have made the other
  // side the larger.
  const bool is_comparison = finding.divergence || finding.cause <= Cause::group_creation_mismatch;
  if (is_comparison && finding.culprits.size() + lost.size() >= finding.victims.size())
    return false;
  return finding.cause != Cause::rendezvous &&
         std::ranges::none_of(finding.culprits, [&](Rank rank) { return lost.contains(rank); });
}

// A living rank is still seen when its ring is lost, but not all of its calls.
RankSet ranks_without_ring(const JobDiagnosis& job) {
  std::vector<Rank> ranks;
  for (const RankProcess& rank : job.ranks) {
    if (rank.process->trace.source != TraceSource::shim) ranks.push_back(rank.rank);
  }
  return ranks.size() < job.ranks.size() ? RankSet{std::move(ranks)} : RankSet{};
}

}  // namespace

void doubt_blame(JobDiagnosis& job, const RankSet& unseen) {
  RankSet lost = ranks_without_ring(job);
  lost.insert(unseen);
  if (lost.empty() || job.findings.empty()) return;
  const bool has_root = holds_without(job.root_cause(), lost);
  std::erase_if(job.findings, [&](const Finding& one) { return !holds_without(one, lost); });
  if (has_root) return;
  job.findings = {
      {.cause = Cause::rank_absent,
       .summary = fmt::format(
           "the input is damaged and lacks the calls of {}, so no rank is blamed.", lost.text()),
       .fix = "copy the damaged file again, or run the job again under `ddpdiag run`."}};
}

}  // namespace ddpdiag
