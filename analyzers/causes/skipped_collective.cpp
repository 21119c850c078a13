// Some ranks made a collective call that the others never made.
#include "analyzers/divergence/witnesses.h"
#include "analyzers/explain/split_finding.h"

namespace ddpdiag {
namespace {

std::string fix_for(const Stack& site) {
  if (find_frame(site, "/torch/nn/modules/batchnorm.py") != nullptr) {
    return "SyncBatchNorm communicates in training mode: run it on every rank, or call eval() "
           "first.";
  }
  const bool ddp_itself = phase_of(site) == Phase::forward && !site.empty() &&
                          find_frame(site, "/torch/distributed/distributed_c10d.py") == nullptr;
  if (ddp_itself && find_frame(site, "/fsdp/") == nullptr) {
    return "DDP's forward broadcasts the model's buffers: run it on every rank, or call "
           "`model.module(...)` on the one rank.";
  }
  return "make this call on every rank of the group. Keep only the printing or saving that follows "
         "under the condition, or let the ranks agree on the condition first.";
}

Finding explain_drift(const Situation& situation) {
  const Drift& drift = *situation.drift;
  Finding finding = split_finding(Cause::skipped_collective, situation, drift.side);
  finding.summary =
      fmt::format("{} called {} at {} more often than {}, and fell behind.",
                  drift.side->ranks.text(), name_of(drift.kind), place_of(*drift.site),
                  situation.split->other_than(*drift.side).ranks.text());
  finding.fix = fix_for(*drift.site);
  return finding;
}

// A loop without training steps, such as an evaluation that gathers each batch.
Finding explain_loop(const Situation& situation, const Side& left) {
  const Side& looping = situation.split->other_than(left);
  Finding finding = left_loop_finding(Cause::skipped_collective, situation, left);
  finding.summary = fmt::format(
      "{} left the loop after {}, and {} {} making one more.", left.ranks.text(),
      counted(earlier_calls(left, looping), fmt::format("{} call", name_of(looping.call->op.kind))),
      looping.ranks.text(), looping.ranks.verb("is", "are"));
  add_loop(finding, left, looping);
  finding.fix =
      "give every rank the same number of batches (DistributedSampler pads them), or "
      "collect results locally and communicate once after the loop.";
  return finding;
}

}  // namespace

Explanation skipped_collective(const Situation& situation) {
  if (situation.drift) return explain_drift(situation);
  const Reading& reading = situation.reading;
  if (reading.kind == Reading::Kind::left_loop) return explain_loop(situation, *reading.side);
  if (reading.kind != Reading::Kind::extra_call) return std::nullopt;

  const Split& split = *situation.split;
  const Side& caller = reading.side != nullptr ? *reading.side : split.odd();
  const Side& other = split.other_than(caller);
  // When the few have left, their leaving is the cause.
  if (other.call == nullptr && other.ranks.size() < caller.ranks.size()) return std::nullopt;

  const RankSet witnesses = split.is_tie() && reading.side != nullptr
                                ? witnesses_of(situation.job, caller, other).made_the_call
                                : RankSet{};
  Finding finding = split_finding(Cause::skipped_collective, situation,
                                  witnesses.empty() ? reading.side : &other);
  if (!witnesses.empty()) {
    finding.evidence.push_back(
        fmt::format("At that point {} made the call too, in another group.", witnesses.text()));
  }
  const auto kind = name_of(caller.call->op.kind);
  if (reading.side == nullptr) {
    finding.summary =
        fmt::format("{} called {} at {} and {} called {} at {}: one side skipped a call.",
                    caller.ranks.text(), kind, place_of(caller.site()), other.ranks.text(),
                    name_of(other.call->op.kind), place_of(other.site()));
  } else if (finding.culprits.contains(caller.member->rank)) {
    finding.summary =
        fmt::format("only {} called {} at {}.", caller.ranks.text(), kind, place_of(caller.site()));
  } else {
    finding.summary = fmt::format("{} skipped the {} that {} called at {}.", other.ranks.text(),
                                  kind, caller.ranks.text(), place_of(caller.site()));
  }
  finding.fix = fix_for(caller.site());
  return finding;
}

}  // namespace ddpdiag
