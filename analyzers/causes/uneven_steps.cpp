// A rank ran fewer or more training steps: a short loader, an early stop, a skipped backward.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/divergence_finding.h"
#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

bool can_join(const Edit& edit) {
  const auto is_sharded = [](const Stack& site) { return is_at(site, LibraryCode::fsdp); };
  const Trace& trace = edit.maker.trace();
  // DDP calls from C++. DeepSpeed and Megatron reduce through torch.distributed's functions.
  const bool is_ddps =
      edit.maker.call->model != 0 ||
      (edit.maker.phase() != Phase::user && !is_at(edit.maker.site(), LibraryCode::c10d));
  return is_ddps && std::ranges::none_of(trace.sites, is_sharded) &&
         !is_join_shadow(edit.lacker.site());
}

// "rank 3 ran 127 training steps, ranks 0-2 are in step 128."
std::string count_steps(const Edit& edit) {
  const std::uint32_t step = edit.maker.call->step;
  const RankSet& stepping = edit.maker.ranks;
  const std::string stopped =
      fmt::format("{} ran {}", edit.lacker.ranks.text(), counted(step - 1, "training step"));
  const std::string goes_on =
      fmt::format("{} {} step {}", stepping.text(),
                  edit.has_drifted ? "began" : stepping.verb("is in", "are in"), with_commas(step));
  return edit.blames(edit.lacker) ? fmt::format("{}, {}.", stopped, goes_on)
                                  : fmt::format("{}, though {}.", goes_on, stopped);
}

// Its backward() ran as on the other side, and reached no parameter.
bool has_cut_graph(const RankClass& left, const RankClass& stepping) {
  const MissedSteps& silent = left.trace().silent_backward;
  return silent.count > stepping.trace().silent_backward.count &&
         stepping.phase() == Phase::backward &&
         same_place(left.trace().site(silent.site), stepping.site());
}

void add_cut_graph(Finding& finding, const RankClass& left) {
  const Stack& site = left.trace().site(left.trace().silent_backward.site);
  finding.evidence.insert(
      finding.evidence.begin(),
      fmt::format("Rank {} ran the backward() at {}, and it reduced nothing: its graph was cut off "
                  "from the model, or it ran under no_sync().",
                  left.member->rank, place_of(site)));
  add_lines(finding, *left.member, site, 1);
  finding.fix =
      "keep the loss attached to the model on every rank: in place of a new or detached tensor, "
      "use the model's output times 0.";
}

// A forward whose backward never came leaves its rank one step short for good.
bool add_skipped_backwards(Finding& finding, const RankClass& left, const RankClass& stepping) {
  const Model* own = same_model(left, stepping);
  const Model* theirs = model_of(stepping);
  if (own == nullptr || theirs == nullptr ||
      own->skipped_backward.count <= theirs->skipped_backward.count)
    return false;
  const MissedSteps& missed = own->skipped_backward;
  const Stack& forward = left.trace().site(missed.site);
  const bool only_here = theirs->skipped_backward.count == 0;
  finding.evidence.insert(
      finding.evidence.begin(),
      fmt::format(
          "Rank {} ran the forward at {} without a backward {}{}.", left.member->rank,
          place_of(forward),
          counted(missed.count - theirs->skipped_backward.count, only_here ? "time" : "more time"),
          only_here ? fmt::format(", first in step {}", missed.first_step) : ""));
  add_lines(finding, *left.member, forward, 1);
  return true;
}

void explain_turns(Finding& finding, const Edit& edit, const Parting& parting) {
  if (edit.maker.call->step != 0) finding.summary = count_steps(edit);
  if (finding.fix.empty()) {
    finding.fix = fmt::format(
        "let every rank run {} equally often: agree with an all_reduce before any of them skips a "
        "step or leaves the loop.",
        place_of(edit.site));
  }
  if (const ForkLine* fork = parting.fork(); fork != nullptr && fork->is_over_loader)
    add_advice(finding, "DistributedSampler gives each rank's loader the same length.");
  if (can_join(edit)) add_advice(finding, "Or wrap the loop in `with model.join():`.");
  if (is_join_shadow(edit.lacker.site()))
    finding.evidence.emplace_back(
        "join() stands in only for DDP's own calls, not for a collective that the model makes.");
}

void explain_step(Finding& finding, const Edit& edit) {
  const std::string place = place_of(edit.site);
  if (edit.kind == EditKind::added) {
    finding.summary = fmt::format("{} took {} at {} that {} did not.", edit.maker.ranks.text(),
                                  edit.surplus > 1 && edit.earlier == 0 ? "steps" : "a step", place,
                                  edit.lacker.ranks.text());
  }
  if (finding.fix.empty())
    finding.fix = fmt::format("run the step at {} on every rank, or on none.", place);
  const bool is_ddps = edit.maker.call->model != 0;
  if (is_ddps && edit.kind == EditKind::added && edit.earlier == 0)
    add_advice(finding, "If it is meant for one rank, run its forward on `model.module`.");
}

}  // namespace

Explanation uneven_steps(const JobFacts& facts) {
  const Edit& edit = facts.edit;
  if (edit.cause != Cause::uneven_steps) return std::nullopt;
  // A rank whose backward() reduced nothing came by the same lines as the others.
  const bool is_cut = has_cut_graph(edit.lacker, edit.maker);
  const Parting parting = is_cut ? Parting{} : fork_of(facts);
  Finding finding = edit_finding(facts, parting);
  if (edit.kind == EditKind::turns) {
    explain_turns(finding, edit, parting);
  } else {
    explain_step(finding, edit);
  }
  if (is_cut) {
    add_cut_graph(finding, edit.lacker);
  } else if (add_skipped_backwards(finding, edit.lacker, edit.maker) && parting.fork() == nullptr) {
    finding.fix =
        "run backward() on every rank in every step. To drop a bad batch, let the ranks agree with "
        "an all_reduce and drop it everywhere, or call backward() on a zeroed loss.";
  }
  return disagreement(finding, edit.strays.strength(), facts);
}

}  // namespace ddpdiag
