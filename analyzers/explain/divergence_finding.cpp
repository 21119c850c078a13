#include "analyzers/explain/divergence_finding.h"

#include <algorithm>

#include "analyzers/explain/call_origin.h"
#include "analyzers/explain/fork_words.h"
#include "analyzers/job/alignment.h"
#include "analyzers/model/shape.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

// Ranks that agree on the number of elements may still have passed other shapes.
Operation shared_operation(const RankClass& side) {
  const Operation& op = side.call->op;
  const auto has_its_shape = [&](Rank rank) {
    if (rank == side.member->rank) return true;
    const GroupEndpoint* end = side.is_in_transfer() ? nullptr : side.group->end_of(rank);
    const Call* call = end != nullptr ? end->collective(side.call->seq) : nullptr;
    return call != nullptr && call->op.shape == op.shape;
  };
  return op.shape == 0 || std::ranges::all_of(side.ranks, has_its_shape) ? op : without_shape(op);
}

Stack shown_site(const Divergence& divergence, const RankClass& side) {
  return past_helpers(side.site(), side.trace(), divergence.other_than(side).site());
}

Row row_of(const Job& job, const Divergence& divergence, const RankClass& side, bool name_group) {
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
  return {.ranks = side.ranks,
          .action = action,
          .arguments = arguments_of(*side.group, shared_operation(side)),
          .location = locate(*side.member, shown_site(divergence, side)),
          .within = origin_of_call(job, *side.member, side.ranks, side.call, side.site())};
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
    if (found == theirs.end() || found->second == value ||
        std::ranges::count(finding.values, name, &RankValue::name) > 0)
      continue;
    own_text += fmt::format("{}{} = {}", own_text.empty() ? "" : ", ", name, value);
    their_text += fmt::format("{}{} = {}", their_text.empty() ? "" : ", ", name, found->second);
  }
  if (own_text.empty()) return;
  finding.evidence.push_back(fmt::format("Rank {} now has {}; rank {} has {}.", one.member->rank,
                                         own_text, other.member->rank, their_text));
}

// On a GPU the program runs ahead, and blocks somewhere that has nothing to do with it.
void add_run_ahead(Finding& finding, const JobFacts& facts, const RankClass& side) {
  const WaitEdge* edge = facts.graph.edge_of(side.member->rank);
  if (side.call == nullptr || side.call->launch.ticket == 0 || edge == nullptr ||
      edge->blocked == nullptr)
    return;
  const Blocked& blocked = *edge->blocked;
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

// The program has run past the backward() that made the call, so no stack shows its line.
void add_forward_before(Finding& finding, const RankClass& side) {
  const Stack* forward = side.forward_before();
  if (forward == nullptr || side.phase() != Phase::backward) return;
  const auto lines = user_frames(*forward);
  if (lines.empty()) return;
  finding.evidence.push_back(
      fmt::format("{} made this call in a backward() whose line was not recorded, after the "
                  "forward at {}",
                  capitalised(side.ranks.text()), quote(*side.member, lines.front())));
  add_lines(finding, *side.member, *forward, 1);
}

// A rank that skips the all_reduce of layer 1 pairs that of its layer 2 with it, and so on. Its
// peer is left waiting in the last layer.
void doubt_module(Finding& finding, const Job& job, const Edit& edit, const RankClass& maker) {
  if (edit.kind != EditKind::skipped && edit.kind != EditKind::added) return;
  if (!is_in_a_module(job, *maker.member, maker.ranks, maker.call, maker.site())) return;
  const Call* before =
      maker.is_in_transfer() ? nullptr : maker.end->collective(maker.call->seq - 1);
  if (edit.has_drifted || (before != nullptr && agree(before->op, maker.call->op)))
    finding.evidence.emplace_back(
        "Earlier calls looked alike, so they may have parted in another module than they wait in.");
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

void add_table(Finding& finding, const Job& job, const Divergence& divergence) {
  const RankClass& first = divergence.usual();
  const bool one_group = std::ranges::all_of(
      divergence.sides, [&](const RankClass& side) { return side.group == first.group; });
  if (one_group) finding.heading = first.group->title();
  if (divergence.seq != 0) {
    if (first.member->has_history())
      finding.heading += fmt::format(", collective #{}", divergence.seq);
    finding.divergence = Position{first.group->name, divergence.seq};
  }
  for (const RankClass& side : divergence.sides)
    finding.rows.push_back(row_of(job, divergence, side, !one_group));
}

}  // namespace

Finding edit_finding(const JobFacts& facts, const Parting& parting) {
  const Divergence& divergence = *facts.divergence;
  Edit edit = facts.edit;
  if (parting.is_swap && edit.kind == EditKind::changed) edit.kind = EditKind::swapped;
  // To skip the call in a loop's last turn looks the same as to leave the loop before it.
  if (edit.kind == EditKind::turns && !edit.is_step && !parting.is_certain &&
      std::ranges::count(parting.candidates, GateKind::branch, &ForkLine::kind) > 0)
    edit.kind = edit.blames(edit.lacker) ? EditKind::skipped : EditKind::added;
  const RankClass& subject = divergence.side_of(edit.culprit());
  const RankClass& other = divergence.side_of(edit.peer());
  Finding finding{.cause = edit.cause.value_or(Cause::order_cycle),
                  .culprits = edit.strays.ranks,
                  .victims = facts.graph.waiting.without(edit.strays.ranks),
                  .summary = edit_summary(edit),
                  .fix = fix_at_fork(parting).value_or("")};
  add_table(finding, facts.job, divergence);
  if (edit.has_drifted) {
    add_lines(finding, *edit.maker.member, edit.site, 3);
    add_drift(finding, edit);
  }
  add_lines(finding, *subject.member, shown_site(divergence, subject), 1);
  add_lines(finding, *subject.member, subject.site(), 3);
  add_lines(finding, *other.member, shown_site(divergence, other), 1);
  add_lines(finding, *other.member, other.site(), 2);
  add_lines(finding, *edit.maker.member, edit.site, 2);
  add_fork(finding, parting);
  add_forward_before(finding, subject);
  add_forward_before(finding, other);
  if (!edit.has_drifted) add_history(finding, divergence);
  if (!parting.is_certain) doubt_module(finding, facts.job, edit, divergence.side_of(edit.maker));
  add_latecomers(finding, divergence);
  add_reason(finding, edit);
  if (finding.values.empty()) add_differing_locals(finding, subject, other);
  add_exception(finding, *subject.member, other.member);
  add_run_ahead(finding, facts, subject);
  return finding;
}

void add_advice(Finding& finding, const std::string& advice) {
  finding.fix += finding.fix.empty() ? advice : " " + capitalised(advice);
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
