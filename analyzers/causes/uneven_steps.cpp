// A rank ran fewer or more training steps: a short loader, an early stop, a skipped backward.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/libraries/spots.h"

namespace ddpdiag {
namespace {

using Kind = DivergenceKind::Kind;

std::string fix_for_loop(const RankClass& left, const RankClass& stepping) {
  const bool sharded = std::ranges::any_of(
      stepping.trace().sites, [](const Stack& site) { return is_at(site, Spot::fsdp); });
  const bool trains = stepping.call->model != 0 || phase_of(stepping) != Phase::user;
  const bool can_join = trains && !sharded && !is_join_shadow(left.site());
  // A loop with no backward() may as well generate or evaluate.
  const bool has_batches =
      trains || !stepping.trace().models.empty() || stepping.trace().silent_backward.count > 0;
  return fmt::format(
      "{}, and let the ranks agree with an all_reduce before any of them leaves the loop{}.",
      has_batches
          ? "give every rank the same number of batches (DistributedSampler, drop_last=True)"
          : "give every rank the same number of turns",
      can_join ? ", or wrap the loop in `with model.join():`" : "");
}

constexpr const char* fix_for_backward =
    "run backward() on every rank in every step. To drop a bad batch, let the ranks agree with an "
    "all_reduce and drop it everywhere, or call backward() on a zeroed loss.";

// "rank 3 ran 127 training steps, ranks 0-2 are in step 128."
std::string count_steps(const RankClass& left, const RankClass& stepping, bool left_is_culprit) {
  const std::uint32_t step = stepping.call->step;
  const std::string stopped =
      step != 0 ? fmt::format("{} ran {}", left.ranks.text(), counted(step - 1, "training step"))
                : fmt::format("{} left the {}", left.ranks.text(),
                              phase_of(stepping) == Phase::user ? "loop" : "training loop");
  const std::string goes_on =
      fmt::format("{} {} {}", stepping.ranks.text(), stepping.ranks.verb("is", "are"),
                  step != 0 ? "in step " + with_commas(step) : "still in the loop");
  return left_is_culprit ? fmt::format("{}, {}.", stopped, goes_on)
                         : fmt::format("{}, though {}.", goes_on, stopped);
}

// Its backward() ran as on the other side, and reached no parameter.
bool add_cut_graph(Finding& finding, const RankClass& left, const RankClass& stepping) {
  const Lapse& silent = left.trace().silent_backward;
  const Stack& site = left.trace().site(silent.site);
  if (silent.count <= stepping.trace().silent_backward.count ||
      phase_of(stepping) != Phase::backward || !same_place(site, stepping.site()))
    return false;
  finding.evidence.insert(
      finding.evidence.begin(),
      fmt::format("Rank {} ran the backward() at {}, and it reduced nothing: its graph was cut off "
                  "from the model, or it ran under no_sync().",
                  left.member->rank, place_of(site)));
  add_lines(finding, *left.member, site, 1);
  finding.fix =
      "keep the loss attached to the model on every rank: in place of a new or detached tensor, "
      "use the model's output times 0.";
  return true;
}

// A forward whose backward never came leaves its rank one step short for good.
bool add_skipped_backwards(Finding& finding, const RankClass& left, const RankClass& stepping) {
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

void explain_steps(Finding& finding, const JobFacts& facts) {
  const RankClass& left = *facts.reading.side;
  const RankClass& stepping = facts.divergence->other_than(left);
  const bool left_is_culprit = finding.culprits.contains(left.member->rank);
  const bool has_left = facts.reading.kind == Kind::left_loop;
  if (!add_cut_graph(finding, left, stepping))
    finding.fix = add_skipped_backwards(finding, left, stepping) || !has_left
                      ? fix_for_backward
                      : fix_for_loop(left, stepping);
  const std::string place = place_of(stepping.site());
  if (has_left) {
    finding.summary = count_steps(left, stepping, left_is_culprit);
    add_loop(finding, left, stepping);
  } else if (left_is_culprit) {
    finding.summary =
        fmt::format("{} went on without the {} that {} made at {} in this step.", left.ranks.text(),
                    name_of(stepping.call->op.kind), stepping.ranks.text(), place);
  } else {
    finding.summary = fmt::format("{} took a step at {} that {} did not.", stepping.ranks.text(),
                                  place, left.ranks.text());
  }
  if (is_join_shadow(left.site()))
    finding.evidence.emplace_back(
        "join() stands in only for DDP's own calls, not for a collective that the model makes.");
}

}  // namespace

Explanation uneven_steps(const JobFacts& facts) {
  if (!facts.reading.in_training) return std::nullopt;
  Finding finding = split_finding(Cause::uneven_steps, facts);
  if (const auto& drift = facts.reading.drift) {
    finding.summary = drift_summary(facts, "ran backward() at " + place_of(*drift->site));
    finding.fix =
        "run that backward() on every rank. If it is meant for one rank only, run its forward "
        "under `model.no_sync()` or on `model.module`.";
  } else {
    explain_steps(finding, facts);
  }
  return disagreement(finding, facts.suspects.strength, facts);
}

}  // namespace ddpdiag
