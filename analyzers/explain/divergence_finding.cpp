#include "analyzers/explain/divergence_finding.h"

#include <algorithm>

#include "analyzers/job/alignment.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

Row row_of(const RankClass& side, bool name_group) {
  if (side.call == nullptr) {
    const Member& member = *side.member;
    if (!destroys_subgroup(member)) return {side.ranks, "left the job"};
    return {side.ranks, "destroys a group", "", locate(member, member.main_thread()->python)};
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

void add_history(Finding& finding, const Divergence& divergence) {
  const RankClass& side = divergence.odd();
  if (divergence.seq == 0 || divergence.odd().call == nullptr ||
      divergence.usual().call == nullptr ||
      agree(divergence.odd().call->op, divergence.usual().call->op))
    return;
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
      fmt::format("Their arguments first differed at #{}{}{}.", divergence.seq, when,
                  saw_all ? "" : fmt::format(", of the calls from #{} on", oldest)));
}

void add_guards(Finding& finding, const RankClass& side, const RankClass& other) {
  // Threads start at different places, so neither is in the other's branches.
  const auto is_in_thread = [](const RankClass& one) {
    return find_frame(one.surroundings(), "/threading.py", "_bootstrap") != nullptr;
  };
  if (side.call == nullptr || is_in_thread(side) != is_in_thread(other)) return;
  const std::string who = capitalised(side.ranks.text());
  const char* are = side.ranks.verb("is", "are");
  for (const auto& [condition, way] :
       guards_of(sources_of(side, other), side.surroundings(), other.surroundings(),
                 other.trace().sites.items())) {
    std::string what = fmt::format("{} in a branch that {} {} not", are, other.ranks.text(),
                                   other.ranks.verb("is", "are"));
    if (way == Guard::Way::took_else) what = fmt::format("{} in the `else` of", are);
    if (way == Guard::Way::got_past)
      what = fmt::format("got past an early exit that {} may have taken", other.ranks.text());
    finding.evidence.push_back(fmt::format("{} {}: {}", who, what, quote(*side.member, condition)));
    add_lines(finding, *side.member, {condition});
  }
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

void add_differing_locals(Finding& finding, const RankClass& one, const RankClass& other) {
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
void add_run_ahead(Finding& finding, const JobFacts& facts, const RankClass& side) {
  const WaitEdge* need = facts.graph.need_of(side.member->rank);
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
void add_drift(Finding& finding, const Drift& drift, const RankClass& other) {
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
  for (const Guard& guard :
       guards_of(member.snapshot->sources, *drift.site, drift.side->site(), {})) {
    finding.evidence.push_back("That line depends on " + quote(member, guard.condition));
    add_lines(finding, member, {guard.condition});
  }
}

// The program has run past the backward() that made the call, so no stack shows its line.
void add_forward_before(Finding& finding, const RankClass& side) {
  const Stack* forward = side.forward_before();
  if (forward == nullptr || phase_of(side) != Phase::backward) return;
  const auto lines = user_frames(*forward);
  if (lines.empty()) return;
  finding.evidence.push_back(
      fmt::format("{} made this call in a backward() whose line was not recorded, after the "
                  "forward at {}",
                  capitalised(side.ranks.text()), quote(*side.member, lines.front())));
  add_lines(finding, *side.member, *forward, 1);
}

void add_latecomers(Finding& finding, const Divergence& divergence) {
  if (divergence.seq == 0) return;
  RankSet absent = divergence.usual().group->members;
  for (const RankClass& side : divergence.sides) absent = absent.without(side.ranks);
  if (absent.empty()) return;
  finding.evidence.push_back(
      fmt::format("{} {} not seen to get this far, and could be on either side.",
                  capitalised(absent.text()), absent.verb("was", "were")));
}

}  // namespace

Finding split_finding(Cause cause, const JobFacts& facts) {
  const Divergence& divergence = *facts.divergence;
  const RankClass& subject = *facts.suspects.side;
  const RankClass& other = divergence.other_than(subject);
  Finding finding{cause, facts.suspects.ranks};
  finding.victims = facts.graph.waiting.without(finding.culprits);

  const bool one_group = std::ranges::all_of(
      divergence.sides, [&](const RankClass& side) { return side.group == subject.group; });
  if (one_group) finding.heading = subject.group->title();
  if (divergence.seq != 0 && subject.member->has_history())
    finding.heading += fmt::format(", collective #{}", divergence.seq);
  for (const RankClass& side : divergence.sides) finding.rows.push_back(row_of(side, !one_group));

  const auto& drift = facts.reading.drift;
  if (drift) add_drift(finding, *drift, divergence.other_than(*drift->side));
  add_lines(finding, *subject.member, subject.site(), 3);
  add_lines(finding, *other.member, other.site(), 2);
  add_forward_before(finding, subject);
  add_forward_before(finding, other);
  if (divergence.seq != 0) finding.divergence = Position{subject.group->name, divergence.seq};
  if (!drift) add_history(finding, divergence);
  add_latecomers(finding, divergence);
  if (divergence.odd_is_outlier) {
    finding.evidence.push_back(
        fmt::format("The other ranks wait at several lines, but only {} left the order of calls "
                    "that the job had kept to.",
                    divergence.odd().ranks.text()));
  }
  if (const RankSet& voters = facts.suspects.voters; !voters.empty())
    finding.evidence.push_back(
        fmt::format("In other groups, {} did as {} did.", voters.text(), other.ranks.text()));
  if (facts.suspects.is_tie)
    finding.evidence.emplace_back(
        "As many ranks are on one side as on another, so nothing shows which is right.");
  if (!drift && facts.reading.kind != DivergenceKind::Kind::left_loop) {
    add_guards(finding, subject, other);
    add_guards(finding, other, subject);
  }
  add_differing_locals(finding, subject, other);
  add_exception(finding, *subject.member, other.member);
  add_run_ahead(finding, facts, subject);
  return finding;
}

std::string drift_summary(const JobFacts& facts, std::string_view what) {
  const RankClass& side = *facts.suspects.side;
  const bool made_more = &side == facts.reading.side;
  return fmt::format("{} {} {} often than {}, and {}.", side.ranks.text(), what,
                     made_more ? "more" : "less", facts.divergence->other_than(side).ranks.text(),
                     made_more ? "fell behind" : "got ahead");
}

void add_loop(Finding& finding, const RankClass& left, const RankClass& looping) {
  constexpr std::size_t max_loops = 3;
  const Comparison comparison = compare_sides(left, looping);
  const std::span loops =
      std::span{comparison.loops}.first(std::min(comparison.loops.size(), max_loops));
  for (const Frame& loop : loops) {
    const char* opening = loops.size() == 1         ? "The loop is "
                          : &loop == &loops.front() ? "The loop that ended early is "
                                                    : "Or it is the one inside that, ";
    finding.evidence.push_back(opening + quote(*looping.member, loop));
    add_lines(finding, *looping.member, {loop});
  }
  for (const Frame& way :
       ways_out(sources_of(left, looping), left.surroundings(), looping.surroundings())) {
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

const Model* same_model(const RankClass& side, const RankClass& like) {
  const GroupEndpoint* end = like.group->end_of(side.member->rank);
  if (like.call == nullptr || end == nullptr) return nullptr;
  const Trace& trace = side.trace();
  const auto index = end->communicator - trace.communicators.data();
  const auto found = std::ranges::find_if(trace.models, [&](const Model& model) {
    return model.communicator == index && model.ordinal == like.call->model;
  });
  return found == trace.models.end() ? nullptr : &*found;
}

const Model* model_of(const RankClass& side) { return same_model(side, side); }

}  // namespace ddpdiag
