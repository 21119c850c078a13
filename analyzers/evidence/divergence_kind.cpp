#include "analyzers/evidence/divergence_kind.h"

#include <algorithm>

#include "analyzers/evidence/site_call_counts.h"
#include "analyzers/job/agent.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

using Kind = DivergenceKind::Kind;

// Empty on a GPU if the thread has run past the call.
Stack live_stack(const RankClass& side) {
  const Thread* thread = leading_thread(*side.member);
  return thread != nullptr && same_place(thread->python, side.site()) ? thread->python : Stack{};
}

std::partial_ordering turn_of(const RankClass& side, const RankClass& other) {
  return compare_turns(sources_of(side, other), live_stack(side), live_stack(other));
}

// Whether `looping` went past the call that `side` is making, rather than not having got to it yet.
bool passed_over(const RankClass& side, const RankClass& looping) {
  const Comparison comparison = compare_sides(side, looping);
  const bool guarded = comparison.is_guarded;
  const bool novel = earlier_calls(looping, side) == 0;
  switch (comparison.relation) {
    case Relation::before_loops:
      return true;
    case Relation::after_loops:
      return false;
    case Relation::same_loop:
      return guarded || (novel && earlier_calls(side, looping) > 0);
    case Relation::outer_loop: {
      if (const auto turn = turn_of(side, looping); turn != std::partial_ordering::unordered)
        return std::is_neq(turn) && (guarded || novel);
      const bool before_first_step = comparison.earlier && earlier_calls(side, looping) == 0;
      if (before_first_step || (guarded && is_on_schedule(side))) return true;
      break;
    }
    case Relation::unknown:
      break;
  }
  return novel && (guarded || phase_of(side) == Phase::forward);
}

// A call that a framework's own loop has made in each of the other side's steps.
bool is_frameworks_step(const RankClass& side, const RankClass& other) {
  const Stack frames = program_frames(side.site());
  if (frames.empty() || is_user_frame(frames.front())) return false;
  const std::uint64_t count = earlier_calls(other, side);
  return std::ranges::any_of(other.trace().models, [&](const Model& model) {
    return model.steps > 1 && count >= model.steps;
  });
}

// A forward belongs to a step unless only this side ever runs it, as in validation on one rank.
bool is_stepping(const RankClass& side, const RankClass& other) {
  const Phase phase = phase_of(side);
  if (phase == Phase::user)
    return phase_of(other) == Phase::user && is_frameworks_step(side, other);
  if (phase != Phase::forward) return phase == Phase::backward;
  if (earlier_calls(other, side) > 0 || side.ranks.size() > other.ranks.size()) return true;
  return side.call->model != 0 && !compare_sides(side, other).is_guarded;
}

bool trains_with_ddp(const RankClass& side) {
  return std::ranges::any_of(side.trace().sites,
                             [](const Stack& site) { return phase_of(site) != Phase::user; });
}

// `side` is in a loop of calls that the other side used to make too.
bool is_in_loop(const RankClass& side, const RankClass& other) {
  if (earlier_calls(other, side) == 0) return false;
  if (other.call == nullptr) return earlier_calls(other, side) > 1;
  const Relation relation = compare_sides(other, side).relation;
  return (relation == Relation::after_loops || relation == Relation::outer_loop) &&
         !passed_over(other, side);
}

std::uint64_t steps_of(const RankClass& side) {
  std::uint64_t steps = 0;
  for (const Model& model : side.trace().models) steps += model.steps;
  return steps;
}

// The call of `looping` leads up to a backward in the same loop, which `left` has not run.
bool begins_a_step(const RankClass& looping, const RankClass& left) {
  const Sources& sources = looping.member->snapshot->sources;
  const auto follows = [&](const Stack& site) {
    if (phase_of(site) != Phase::backward) return false;
    const Comparison comparison = compare_sites(sources, looping.site(), site);
    return comparison.earlier && comparison.relation == Relation::same_loop &&
           compare_sites(sources, site, looping.site()).relation == Relation::same_loop;
  };
  return steps_of(left) <= steps_of(looping) && std::ranges::any_of(looping.trace().sites, follows);
}

// Such a call says nothing of where the training loop is. A site that was cut short shows no
// thread.
bool is_in_side_thread(const RankClass& side, const RankClass& stepping) {
  const Stack& site = stepping.site();
  const bool is_whole = !site.empty() && (site.back().function == "<module>" ||
                                          site.back().function == "_run_module_as_main");
  return is_whole && !thread_role(side.site()).empty();
}

// The call follows its predecessor as it has before, so the side that steps went past it: either by
// a way that it had never taken, or by making fewer of a run of such calls.
bool is_due(const RankClass& side, const RankClass& stepping) {
  // Nothing leads past a call that follows the stepping loop under no condition.
  if (compare_sides(side, stepping).relation == Relation::outer_loop &&
      guards_of(sources_of(side, stepping), side.site(), stepping.site(), {}).empty())
    return false;
  SiteCallCounts counts;
  return counts.routine_of(side) == Routine::kept &&
         (counts.repeats(side) || counts.routine_of(stepping) == Routine::broken);
}

DivergenceKind read_beside_step(const RankClass& stepping, const RankClass& other) {
  if (other.call == nullptr || is_join_shadow(other.site())) return {Kind::left_loop, &other, true};
  if (is_in_side_thread(other, stepping) || is_due(other, stepping) || passed_over(other, stepping))
    return {Kind::extra_call, &other};
  const Relation relation = compare_sides(other, stepping).relation;
  // A framework's loop has no source, but a call that came in every step is inside it.
  const std::uint64_t steps = steps_of(other);
  const bool in_same_loop =
      relation == Relation::same_loop ||
      (relation == Relation::unknown && steps > 1 && earlier_calls(other, other) >= steps);
  return {in_same_loop ? Kind::skipped_backward : Kind::left_loop, &other, true};
}

// Neither steps. The extra call is the guarded one, else the one that comes first in the program.
const RankClass* side_with_extra_call(const RankClass& one, const RankClass& other) {
  if (one.call == nullptr || other.call == nullptr) return one.call != nullptr ? &one : &other;
  const Comparison first = compare_sides(one, other);
  const Comparison second = compare_sides(other, one);
  if (first.is_guarded != second.is_guarded) return first.is_guarded ? &one : &other;
  const bool one_is_novel = earlier_calls(other, one) == 0;
  if (one_is_novel != (earlier_calls(one, other) == 0)) return one_is_novel ? &one : &other;
  if (first.earlier != second.earlier) return first.earlier ? &one : &other;
  return nullptr;
}

bool are_at_same_place(const RankClass& one, const RankClass& other) {
  if (one.call == nullptr || other.call == nullptr || phase_of(one) != phase_of(other))
    return false;
  const bool lines_unknown = place_key(one.site()).empty() || place_key(other.site()).empty();
  if (lines_unknown) return one.call->op.kind == other.call->op.kind;
  return same_place(one.site(), other.site()) || compare_sides(one, other).sibling_branches;
}

// Ranks are meant to be at different transfers, under conditions on the rank. So only a lone rank's
// first one can be read as a call that the others lack.
bool has_routine_transfers(const Divergence& divergence) {
  std::size_t ranks = 0;
  for (const RankClass& side : divergence.sides) {
    if (side.call == nullptr || !is_transfer(side.call->op.kind)) continue;
    if (side.call->seq > 1) return true;
    ranks += side.ranks.size();
  }
  return ranks > 1;
}

// One side is in a pipeline's transfers, and the other in a collective that the first lacks.
DivergenceKind read_beside_transfers(const Divergence& divergence) {
  const RankClass& odd = divergence.odd();
  const RankClass& usual = divergence.usual();
  for (const RankClass* side : {&usual, &odd}) {
    if (!is_transfer(side->call->op.kind) &&
        std::is_lt(turn_of(*side, divergence.other_than(*side))))
      return {Kind::extra_call, side};
  }
  if (!divergence.odd_is_outlier) return {};
  if (!is_transfer(usual.call->op.kind) && earlier_calls(odd, usual) > 0)
    return {Kind::extra_call, &usual};
  const Comparison comparison = compare_sides(odd, usual);
  const bool is_extra = !is_transfer(odd.call->op.kind) && comparison.is_guarded &&
                        comparison.relation != Relation::after_loops;
  return is_extra ? DivergenceKind{Kind::extra_call, &odd} : DivergenceKind{};
}

DivergenceKind read_places(const Divergence& divergence) {
  if (has_routine_transfers(divergence)) return read_beside_transfers(divergence);
  const RankClass& odd = divergence.odd();
  const RankClass& usual = divergence.usual();
  if (odd.group == usual.group && are_at_same_place(odd, usual)) return {Kind::other_arguments};

  const bool odd_steps = is_stepping(odd, usual);
  const bool usual_steps = is_stepping(usual, odd);
  if (odd_steps != usual_steps)
    return odd_steps ? read_beside_step(odd, usual) : read_beside_step(usual, odd);
  if (odd_steps && phase_of(odd) != phase_of(usual)) {
    return {Kind::skipped_backward, phase_of(odd) == Phase::forward ? &odd : &usual, true};
  }
  if (odd_steps)
    return divergence.seq == 0 ? DivergenceKind{} : DivergenceKind{Kind::other_arguments};

  for (const RankClass* looping : {&usual, &odd}) {
    const RankClass& other = divergence.other_than(*looping);
    if (looping->call != nullptr && is_in_loop(*looping, other)) {
      return {Kind::left_loop, &other,
              !trains_with_ddp(*looping) || begins_a_step(*looping, other)};
    }
  }
  if (divergence.seq != 0) return {Kind::extra_call, side_with_extra_call(odd, usual)};
  if (divergence.odd_is_outlier && earlier_calls(usual, odd) == 0 &&
      compare_sides(odd, usual).is_guarded)
    return {Kind::extra_call, &odd};
  // In different groups, only a call that breaks into both sides' routine is an extra one.
  for (const RankClass* side : {&odd, &usual}) {
    const RankClass& other = divergence.other_than(*side);
    const bool is_routine =
        earlier_calls(*side, other) > 1 && !compare_sides(other, *side).is_guarded;
    if (is_routine && earlier_calls(other, *side) == 0 && compare_sides(*side, other).is_guarded)
      return {Kind::extra_call, side};
  }
  return {};
}

// A thread that only one rank has makes an extra call, not a race.
bool has_thread_of(const RankClass& side, const RankClass& other) {
  const auto is_it = [role = thread_role(other.site())](const Stack& stack) {
    return !stack.empty() && thread_role(stack) == role;
  };
  return std::ranges::any_of(side.trace().sites, is_it) ||
         std::ranges::any_of(side.member->process->threads, is_it, &Thread::python);
}

bool are_racing(const RankClass& one, const RankClass& other) {
  return !one.site().empty() && !other.site().empty() &&
         thread_role(one.site()) != thread_role(other.site()) && has_thread_of(one, other) &&
         has_thread_of(other, one);
}

// A builder beside a rank that left the job, made a call of its own on the way to the same
// constructor, or still trains the model before, is not the one that went astray.
std::optional<DivergenceKind> read_constructor(const Divergence& divergence,
                                               const DivergenceKind& otherwise) {
  const bool odd_builds = phase_of(divergence.odd()) == Phase::constructor;
  const bool usual_builds = phase_of(divergence.usual()) == Phase::constructor;
  if (odd_builds == usual_builds)
    return odd_builds ? std::optional{DivergenceKind{Kind::constructor}} : std::nullopt;
  const RankClass& builder = odd_builds ? divergence.odd() : divergence.usual();
  const RankClass& other = divergence.other_than(builder);
  bool is_other = otherwise.in_training && earlier_calls(builder, other) > 0;
  if (otherwise.kind == Kind::extra_call) is_other = otherwise.side == &other;
  if (other.call == nullptr) is_other = other.ranks.size() < builder.ranks.size();
  return is_other ? std::nullopt : std::optional{DivergenceKind{Kind::constructor, &builder}};
}

}  // namespace

Phase phase_of(const RankClass& side) {
  return side.call != nullptr ? phase_of(side.trace(), *side.call) : Phase::user;
}

Sources sources_of(const RankClass& one, const RankClass& other) {
  Sources both = one.member->snapshot->sources;
  merge_sources(both, other.member->snapshot->sources);
  return both;
}

Comparison compare_sides(const RankClass& side, const RankClass& other) {
  return compare_sites(sources_of(side, other), side.surroundings(), other.surroundings());
}

const WaitEdge* waiter_in_other_group(const RankClass& side, const WaitGraph& graph) {
  if (side.call == nullptr || is_transfer(side.call->op.kind)) return nullptr;
  const auto found = std::ranges::find_if(graph.needs, [&](const WaitEdge& need) {
    return need.call != nullptr && need.group != side.group &&
           need.call->op.kind == side.call->op.kind && need.awaited.contains(side.member->rank) &&
           same_place(need.site(), side.site());
  });
  return found == graph.needs.end() ? nullptr : &*found;
}

DivergenceKind classify(const Divergence& divergence, const WaitGraph& graph) {
  const RankClass& odd = divergence.odd();
  const RankClass& usual = divergence.usual();
  if (divergence.seq != 0 && odd.call != nullptr && usual.call != nullptr) {
    if (odd.call->model != 0 && usual.call->model != 0 && odd.call->model != usual.call->model)
      return {Kind::other_models};
    if (are_racing(odd, usual)) return {Kind::other_threads};
  }
  if (const auto drift = find_drift(divergence))
    return {Kind::drift, drift->side, phase_of(*drift->site) == Phase::backward, drift};
  if (divergence.seq == 0 && graph.cycle.empty()) return {Kind::other_arguments};
  // Where each of many sides has a group of its own, none has left a common one.
  const bool is_ring = divergence.is_tie() && divergence.sides.size() > 2;
  if (!is_ring && phase_of(odd) == Phase::user && waiter_in_other_group(odd, graph) != nullptr)
    return {Kind::other_group};
  const DivergenceKind reading = read_places(divergence);
  return read_constructor(divergence, reading).value_or(reading);
}

}  // namespace ddpdiag
