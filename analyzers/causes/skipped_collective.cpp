// Some ranks made a collective call that the others never made.
#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/libraries/spots.h"

namespace ddpdiag {
namespace {

std::string fix_for(const Stack& site) {
  if (is_at(site, Spot::batch_norm)) {
    return "SyncBatchNorm communicates in training mode: run it on every rank, or call eval() "
           "first.";
  }
  if (phase_of(site) == Phase::forward && !is_at(site, Spot::c10d) && !is_at(site, Spot::fsdp)) {
    return "DDP's forward broadcasts the model's buffers: run it on every rank, or call "
           "`model.module(...)` on the one rank.";
  }
  return "make this call on every rank of the group. Keep only the printing or saving that follows "
         "under the condition, or let the ranks agree on the condition first.";
}

void explain_drift(Finding& finding, const JobFacts& facts, const Drift& drift) {
  finding.summary = drift_summary(
      facts, fmt::format("called {} at {}", name_of(drift.kind), place_of(*drift.site)));
  finding.fix = fix_for(*drift.site);
}

// A loop without training steps, such as an evaluation that gathers each batch.
void explain_loop(Finding& finding, const RankClass& left, const RankClass& looping) {
  const std::string calls =
      counted(earlier_calls(left, looping), fmt::format("{} call", name_of(looping.call->op.kind)));
  const std::string goes_on =
      fmt::format("{} {} making one more", looping.ranks.text(), looping.ranks.verb("is", "are"));
  const std::string has_left = fmt::format("{} left the loop after {}", left.ranks.text(), calls);
  finding.summary = finding.culprits.contains(left.member->rank)
                        ? fmt::format("{}, and {}.", has_left, goes_on)
                        : fmt::format("{} call, though {}.", goes_on, has_left);
  add_loop(finding, left, looping);
  finding.fix =
      "let every rank go round this loop equally often: agree with an all_reduce on when it ends, "
      "or collect "
      "results locally and communicate once after it.";
}

void explain_extra_call(Finding& finding, const JobFacts& facts, const RankClass& caller) {
  const RankClass& other = facts.divergence->other_than(caller);
  const auto kind = name_of(caller.call->op.kind);
  const std::string place = place_of(caller.site());
  if (facts.reading.side == nullptr) {
    finding.summary = fmt::format(
        "{} called {} at {} and {} called {} at {}: one side skipped a call.", caller.ranks.text(),
        kind, place, other.ranks.text(), name_of(other.call->op.kind), place_of(other.site()));
  } else if (!finding.culprits.contains(caller.member->rank)) {
    finding.summary = fmt::format("{} skipped the {} that {} called at {}.", other.ranks.text(),
                                  kind, caller.ranks.text(), place);
  } else if (earlier_calls(other, caller) > 0) {
    finding.summary = fmt::format("{} called {} at {} once more than {}.", caller.ranks.text(),
                                  kind, place, other.ranks.text());
  } else {
    finding.summary = fmt::format("only {} called {} at {}.", caller.ranks.text(), kind, place);
  }
  finding.fix = fix_for(caller.site());
  const Comparison comparison = compare_sides(other, caller);
  if (comparison.loops.empty() || comparison.skip) return;
  finding.evidence.push_back(
      "The call is in a loop that the ranks may have gone round unequally often: " +
      quote(*caller.member, comparison.loops.back()));
  add_lines(finding, *caller.member, {comparison.loops.back()});
  if (earlier_calls(other, caller) > 0)
    finding.fix =
        "let every rank go round that loop equally often: give each the same items, in one order, "
        "with a zero for one that it lacks.";
}

}  // namespace

Explanation skipped_collective(const JobFacts& facts) {
  using Kind = DivergenceKind::Kind;
  const DivergenceKind& reading = facts.reading;
  if (reading.in_training || (reading.kind != Kind::drift && reading.kind != Kind::left_loop &&
                              reading.kind != Kind::extra_call))
    return std::nullopt;
  const RankClass& side = reading.side != nullptr ? *reading.side : facts.divergence->odd();
  const RankClass& other = facts.divergence->other_than(side);
  // When the few have left, their leaving is the cause.
  if (reading.kind == Kind::extra_call && other.call == nullptr &&
      other.ranks.size() < side.ranks.size())
    return std::nullopt;

  Finding finding = split_finding(Cause::skipped_collective, facts);
  if (reading.drift) {
    explain_drift(finding, facts, *reading.drift);
  } else if (reading.kind == Kind::left_loop) {
    explain_loop(finding, side, other);
  } else {
    explain_extra_call(finding, facts, side);
  }
  return disagreement(finding, facts.suspects.strength, facts);
}

}  // namespace ddpdiag
