#include "analyzers/explain/split_finding.h"

#include <algorithm>

#include "analyzers/divergence/alignment.h"
#include "analyzers/divergence/witnesses.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

Row row_of(const Side& side, bool name_group) {
  if (side.call == nullptr) {
    return {side.ranks, "left the job"};
  }
  std::string action{name_of(side.call->op.kind)};
  if (name_group) {
    const bool all_in_it = std::ranges::all_of(
        side.ranks, [&](Rank rank) { return side.group->end_of(rank) != nullptr; });
    action += " in " + (all_in_it ? side.group->label() : "their groups");
  }
  return {side.ranks, action, arguments_of(*side.group, side.call->op),
          locate(*side.member, side.site())};
}

void add_history(Finding& finding, const Split& split) {
  const Side& side = split.odd().call != nullptr ? split.odd() : split.usual();
  if (split.seq == 0) return;
  if (!side.member->has_history()) {
    finding.evidence.emplace_back(
        "Only stacks were seen, so the calls before these are unknown. Start the job with `ddpdiag "
        "run` to record them.");
    return;
  }
  if (const auto lost = lost_mismatch(*side.group)) {
    finding.evidence.push_back(fmt::format(
        "Their arguments first differed between #{} and #{}. Only a hash of those calls is left.",
        lost->first_seq, lost->last_seq));
    return;
  }
  const Seconds time = side.trace().start_of(*side.call).time;
  const bool timed = time > 0 && !side.member->is_imported();
  const std::string when =
      timed ? fmt::format(", {} ago", duration_text(side.member->snapshot->taken_at - time)) : "";
  const std::uint64_t oldest = side.end->communicator->collectives.front().seq;
  const bool saw_all = oldest <= 1 || side.trace().source == TraceSource::shim;
  finding.evidence.push_back(
      fmt::format("They first diverged at #{}{}. Everything {} matched.", split.seq, when,
                  saw_all ? "before it" : fmt::format("from #{} up to it", oldest)));
}

void add_guard(Finding& finding, const Side& side, const Side& other) {
  if (side.call == nullptr) return;
  const auto guard = compare_sides(side, other).guard;
  if (!guard) return;
  finding.evidence.push_back(
      fmt::format("{} {} in a branch that {} {} not: {}", capitalised(side.ranks.text()),
                  side.ranks.verb("is", "are"), other.ranks.text(), other.ranks.verb("is", "are"),
                  quote(*side.member, *guard)));
  add_lines(finding, *side.member, {*guard});
}

std::map<std::string, std::string> counters_of(const Member& member) {
  std::map<std::string, std::string> counters;
  const Thread* thread = leading_thread(member);
  for (const Frame& frame : thread != nullptr ? user_frames(thread->python) : Stack{}) {
    counters.insert(frame.locals.begin(), frame.locals.end());
  }
  std::erase_if(counters,
                [](const auto& local) { return local.first.find("rank") != std::string::npos; });
  return counters;
}

void add_differing_locals(Finding& finding, const Side& one, const Side& other) {
  const auto theirs = counters_of(*other.member);
  std::string own_text;
  std::string their_text;
  for (const auto& [name, value] : counters_of(*one.member)) {
    const auto found = theirs.find(name);
    if (found == theirs.end() || found->second == value) continue;
    own_text += fmt::format("{}{} = {}", own_text.empty() ? "" : ", ", name, value);
    their_text += fmt::format("{}{} = {}", their_text.empty() ? "" : ", ", name, found->second);
  }
  if (own_text.empty()) return;
  finding.evidence.push_back(fmt::format("Rank {} now has {}; rank {} has {}.", one.member->rank,
                                         own_text, other.member->rank, their_text));
}

// On a GPU the program runs ahead, and blocks somewhere that has nothing to do with it.
void add_run_ahead(Finding& finding, const Situation& situation, const Side& side) {
  const Need* need = situation.graph.need_of(side.member->rank);
  if (side.call == nullptr || side.call->launch.ticket == 0 || need == nullptr ||
      need->blocked == nullptr)
    return;
  const Blocked& blocked = *need->blocked;
  const std::uint64_t later = is_transfer(side.call->op.kind)
                                  ? 0
                                  : side.end->communicator->collective_count - side.call->seq;
  const bool is_behind_it =
      side.call->state == CallState::pending && blocked.wait.kind == WaitKind::device;
  if (!is_behind_it) return;
  finding.evidence.push_back(fmt::format(
      "Rank {} is blocked in {} at {}, behind this call on its stream{}.", side.member->rank,
      blocked.wait.detail.empty() ? "CUDA" : blocked.wait.detail,
      place_of(blocked.thread->python.empty() ? blocked.thread->native : blocked.thread->python),
      later > 0 ? fmt::format(" and {} that it has queued since", counted(later, "more call"))
                : ""));
}

// The arguments matched until the split, but the calls that were paired did not belong together.
void add_drift(Finding& finding, const Drift& drift, const Side& other) {
  const Member& member = *drift.side->member;
  add_lines(finding, member, *drift.site, 3);
  std::string sentence =
      fmt::format("{} made {} from {} than {}", capitalised(drift.side->ranks.text()),
                  counted(drift.extra, fmt::format("more {} call", name_of(drift.kind))),
                  place_of(*drift.site), other.ranks.text());
  if (drift.first_seq != 0) sentence += fmt::format(", the first at #{}", drift.first_seq);
  finding.evidence.push_back(
      sentence +
      ". Since then calls have been paired with the wrong ones, which had the same arguments.");
  if (const auto guard =
          compare_sites(member.snapshot->sources, *drift.site, drift.side->site()).guard) {
    finding.evidence.push_back("That line is in a branch: " + quote(member, *guard));
    add_lines(finding, member, {*guard});
  }
}

void add_latecomers(Finding& finding, const Split& split) {
  if (split.seq == 0) return;
  RankSet absent = split.usual().group->members;
  for (const Side& side : split.sides) absent = absent.without(side.ranks);
  if (absent.empty()) return;
  finding.evidence.push_back(
      fmt::format("{} {} not seen to get this far, and could be on either side.",
                  capitalised(absent.text()), absent.verb("was", "were")));
}

}  // namespace

Finding split_finding(Cause cause, const Situation& situation, const Side* suspect) {
  const Split& split = *situation.split;
  const Side& subject = split.subject(suspect);
  const Side& other = split.other_than(subject);
  Finding finding{cause, split.culprits(suspect)};
  finding.victims = situation.graph.waiting.without(finding.culprits);

  const bool one_group = std::ranges::all_of(
      split.sides, [&](const Side& side) { return side.group == subject.group; });
  if (one_group) finding.heading = subject.group->title();
  if (split.seq != 0 && subject.member->has_history())
    finding.heading += fmt::format(", collective #{}", split.seq);
  for (const Side& side : split.sides) finding.rows.push_back(row_of(side, !one_group));

  const auto& drift = situation.drift;
  if (drift) add_drift(finding, *drift, split.other_than(*drift->side));
  add_lines(finding, *subject.member, subject.site(), 3);
  add_lines(finding, *other.member, other.site(), 2);
  if (split.seq != 0) finding.divergence = Position{subject.group->name, split.seq};
  if (!drift) add_history(finding, split);
  add_latecomers(finding, split);
  if (split.odd_is_outlier) {
    finding.evidence.push_back(fmt::format(
        "The other ranks wait at several lines, but their counts of calls agree with each other "
        "and not with those of {}.",
        split.odd().ranks.text()));
  }
  if (!drift && situation.reading.kind != Reading::Kind::left_loop) {
    add_guard(finding, subject, other);
    add_guard(finding, other, subject);
  }
  add_differing_locals(finding, subject, other);
  add_handled_exception(finding, *subject.member);
  add_run_ahead(finding, situation, subject);
  return finding;
}

Finding left_loop_finding(Cause cause, const Situation& situation, const Side& left) {
  const Side& looping = situation.split->other_than(left);
  const RankSet also_left =
      situation.split->is_tie() ? witnesses_of(situation.job, looping, left).did_not : RankSet{};
  if (also_left.empty()) return split_finding(cause, situation, &left);
  Finding finding = split_finding(cause, situation, &looping);
  finding.evidence.push_back(fmt::format("{} went round as often as {}, in another group.",
                                         capitalised(also_left.text()), left.ranks.text()));
  return finding;
}

void add_loop(Finding& finding, const Side& left, const Side& looping) {
  const Comparison comparison = compare_sides(left, looping);
  if (!comparison.loop) return;
  finding.evidence.push_back("The loop is " + quote(*looping.member, *comparison.loop));
  add_lines(finding, *looping.member, {*comparison.loop});
  for (const Frame& way :
       ways_out(looping.member->snapshot->sources, left.surroundings(), looping.surroundings())) {
    finding.evidence.push_back("A rank can skip steps or stop early at " +
                               quote(*looping.member, way));
    add_lines(finding, *looping.member, {way});
  }
  if (!comparison.skip) return;
  finding.evidence.push_back(
      "The call is in a branch, so the ranks may instead have taken that unequally often: " +
      quote(*looping.member, *comparison.skip));
  add_lines(finding, *looping.member, {*comparison.skip});
}

const Model* same_model(const Side& side, const Side& like) {
  const End* end = like.group->end_of(side.member->rank);
  if (like.call == nullptr || end == nullptr) return nullptr;
  const Trace& trace = side.trace();
  const auto index = end->communicator - trace.communicators.data();
  const auto found = std::ranges::find_if(trace.models, [&](const Model& model) {
    return model.communicator == index && model.ordinal == like.call->model;
  });
  return found == trace.models.end() ? nullptr : &*found;
}

const Model* model_of(const Side& side) { return same_model(side, side); }

}  // namespace ddpdiag
