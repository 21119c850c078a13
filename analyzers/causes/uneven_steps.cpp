// A rank ran fewer or more training steps: a short loader, an early stop, a skipped backward.
#include <algorithm>

#include "analyzers/explain/split_finding.h"

namespace ddpdiag {
namespace {

using Kind = Reading::Kind;

std::string fix_for_loop(const Side& left, const Side& stepping) {
  const bool sharded = std::ranges::any_of(stepping.trace().sites, [](const Stack& site) {
    return find_frame(site, "/fsdp/") != nullptr;
  });
  const bool can_join = !sharded && !is_join_shadow(left.site()) &&
                        (stepping.call->model != 0 || phase_of(stepping) != Phase::user);
  return fmt::format(
      "give every rank the same number of batches (DistributedSampler, drop_last=True), and let "
      "the ranks agree with an all_reduce before any of them leaves the loop{}.",
      can_join ? ", or wrap the loop in `with model.join():`" : "");
}

constexpr const char* fix_for_backward =
    "run backward() on every rank in every step. To drop a bad batch, let the ranks agree with an "
    "all_reduce and drop it everywhere, or call backward() on a zeroed loss.";

// "rank 3 ran 127 training steps, ranks 0-2 are in step 128."
std::string count_steps(const Side& left, const Side& stepping) {
  const char* are = stepping.ranks.verb("is", "are");
  const std::uint32_t step = stepping.call->step;
  if (step == 0) {
    return fmt::format("{} left the {} while {} {} still in it.", left.ranks.text(),
                       phase_of(stepping) == Phase::user ? "loop" : "training loop",
                       stepping.ranks.text(), are);
  }
  return fmt::format("{} ran {}, {} {} in step {}.", left.ranks.text(),
                     counted(step - 1, "training step"), stepping.ranks.text(), are,
                     with_commas(step));
}

// A forward whose backward never came leaves its rank one step short for good.
bool add_skipped_backwards(Finding& finding, const Side& left, const Side& stepping) {
  const Model* own = same_model(left, stepping);
  const Model* theirs = model_of(stepping);
  if (own == nullptr || theirs == nullptr ||
      own->skipped_backward.count <= theirs->skipped_backward.count)
    return false;
  const Lapse& lapse = own->skipped_backward;
  const Stack& forward = left.trace().site(lapse.site);
  const bool only_here = theirs->skipped_backward.count == 0;
  finding.evidence.insert(
      finding.evidence.begin(),
      fmt::format(
          "Rank {} ran the forward at {} without a backward {}{}.", left.member->rank,
          place_of(forward),
          counted(lapse.count - theirs->skipped_backward.count, only_here ? "time" : "more time"),
          only_here ? fmt::format(", first in step {}", lapse.first_step) : ""));
  add_lines(finding, *left.member, forward, 1);
  return true;
}

Finding explain_drifting_steps(const Situation& situation) {
  const Drift& drift = *situation.drift;
  Finding finding = split_finding(Cause::uneven_steps, situation, drift.side);
  finding.summary = fmt::format("{} ran backward() at {} more often than {}, and fell behind.",
                                drift.side->ranks.text(), place_of(*drift.site),
                                situation.split->other_than(*drift.side).ranks.text());
  finding.fix =
      "run that backward() on every rank. If it is meant for one rank only, run its forward "
      "under `model.no_sync()` or on `model.module`.";
  return finding;
}

}  // namespace

Explanation uneven_steps(const Situation& situation) {
  if (situation.drift) {
    if (phase_of(*situation.drift->site) != Phase::backward) return std::nullopt;
    return explain_drifting_steps(situation);
  }
  const Reading& reading = situation.reading;
  if (!reading.in_training) return std::nullopt;
  const Side& left = *reading.side;
  const Side& stepping = situation.split->other_than(left);

  Finding finding = left_loop_finding(Cause::uneven_steps, situation, left);
  const bool lapsed = add_skipped_backwards(finding, left, stepping);
  if (reading.kind == Kind::skipped_backward) {
    finding.summary = fmt::format("{} went on without the backward() at {} that {} {} in.",
                                  left.ranks.text(), place_of(stepping.site()),
                                  stepping.ranks.text(), stepping.ranks.verb("is", "are"));
  } else {
    finding.summary = count_steps(left, stepping);
  }
  if (reading.kind == Kind::left_loop) add_loop(finding, left, stepping);
  if (is_join_shadow(left.site())) {
    finding.evidence.emplace_back(
        "join() stands in only for DDP's own calls, not for a collective that the model makes.");
  }
  finding.fix = lapsed || reading.kind == Kind::skipped_backward ? fix_for_backward
                                                                 : fix_for_loop(left, stepping);
  return finding;
}

}  // namespace ddpdiag
