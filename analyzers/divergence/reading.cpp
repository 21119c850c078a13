#include "analyzers/divergence/reading.h"

#include <algorithm>

#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

using Kind = Reading::Kind;

std::optional<std::string> epoch_of(const Side& side) {
  const Thread* thread = leading_thread(*side.member);
  // On a GPU the thread may have run far past the call.
  if (thread == nullptr || !same_place(thread->python, side.site())) return std::nullopt;
  for (const Frame& frame : thread->python) {
    if (const auto found = frame.locals.find("epoch"); found != frame.locals.end())
      return found->second;
  }
  return std::nullopt;
}

// Whether `looping` went past the call that `side` is making, rather than not having got to it yet.
bool passed_over(const Side& side, const Side& looping) {
  const Comparison comparison = compare_sides(side, looping);
  const bool guarded = comparison.guard.has_value();
  const bool novel = earlier_calls(looping, side) == 0;
  switch (comparison.relation) {
    case Relation::before_loops:
      return true;
    case Relation::after_loops:
      return false;
    case Relation::same_loop:
      return guarded || (novel && earlier_calls(side, looping) > 0);
    case Relation::outer_loop: {
      const auto own = epoch_of(side);
      const auto other = epoch_of(looping);
      if (own && other) return own != other && (guarded || novel);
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
bool is_frameworks_step(const Side& side, const Side& other) {
  const Stack frames = program_frames(side.site());
  if (frames.empty() || is_user_frame(frames.front())) return false;
  const std::uint64_t count = earlier_calls(other, side);
  return std::ranges::any_of(other.trace().models, [&](const Model& model) {
    return model.steps > 1 && count >= model.steps;
  });
}

// A forward belongs to a step unless only this side ever runs it, as in validation on one rank.
bool is_stepping(const Side& side, const Side& other) {
  const Phase phase = phase_of(side);
  if (phase == Phase::user)
    return phase_of(other) == Phase::user && is_frameworks_step(side, other);
  if (phase != Phase::forward) return phase == Phase::backward;
  if (earlier_calls(other, side) > 0 || side.ranks.size() > other.ranks.size()) return true;
  return side.call->model != 0 && !compare_sides(side, other).guard;
}

bool trains_with_ddp(const Side& side) {
  return std::ranges::any_of(side.trace().sites,
                             [](const Stack& site) { return phase_of(site) != Phase::user; });
}

// `side` is in a loop of calls that the other side used to make too.
bool is_in_loop(const Side& side, const Side& other) {
  if (earlier_calls(other, side) == 0) return false;
  if (other.call == nullptr) return earlier_calls(other, side) > 1;
  const Relation relation = compare_sides(other, side).relation;
  return (relation == Relation::after_loops || relation == Relation::outer_loop) &&
         !passed_over(other, side);
}

std::uint64_t steps_of(const Side& side) {
  std::uint64_t steps = 0;
  for (const Model& model : side.trace().models) steps += model.steps;
  return steps;
}

// The call of `looping` leads up to a backward in the same loop, which `left` has not run.
bool begins_a_step(const Side& looping, const Side& left) {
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
bool is_in_side_thread(const Side& side, const Side& stepping) {
  const Stack& site = stepping.site();
  const bool is_whole = !site.empty() && (site.back().function == "<module>" ||
                                          site.back().function == "_run_module_as_main");
  return is_whole && !thread_role(side.site()).empty();
}

Reading read_beside_step(const Side& stepping, const Side& other) {
  if (other.call == nullptr || is_join_shadow(other.site())) return {Kind::left_loop, &other, true};
  if (is_in_side_thread(other, stepping) || passed_over(other, stepping))
    return {Kind::extra_call, &other};
  const bool in_same_loop = compare_sides(other, stepping).relation == Relation::same_loop;
  return {in_same_loop ? Kind::skipped_backward : Kind::left_loop, &other, true};
}

// Neither steps. The extra call is the guarded one, else the one that comes first in the program.
const Side* side_with_extra_call(const Side& one, const Side& other) {
  if (one.call == nullptr || other.call == nullptr) return one.call != nullptr ? &one : &other;
  const Comparison first = compare_sides(one, other);
  const Comparison second = compare_sides(other, one);
  if (first.guard.has_value() != second.guard.has_value()) return first.guard ? &one : &other;
  const bool one_is_novel = earlier_calls(other, one) == 0;
  if (one_is_novel != (earlier_calls(one, other) == 0)) return one_is_novel ? &one : &other;
  if (first.earlier != second.earlier) return first.earlier ? &one : &other;
  return nullptr;
}

bool are_at_same_place(const Side& one, const Side& other) {
  if (one.call == nullptr || other.call == nullptr || phase_of(one) != phase_of(other))
    return false;
  const bool lines_unknown = place_key(one.site()).empty() || place_key(other.site()).empty();
  if (lines_unknown) return one.call->op.kind == other.call->op.kind;
  return same_place(one.site(), other.site()) || compare_sides(one, other).sibling_branches;
}

// Ranks are meant to be at different transfers, under conditions on the rank. So only a lone rank's
// first one can be read as a call that the others lack.
bool has_routine_transfers(const Split& split) {
  std::size_t ranks = 0;
  for (const Side& side : split.sides) {
    if (side.call == nullptr || !is_transfer(side.call->op.kind)) continue;
    if (side.call->seq > 1) return true;
    ranks += side.ranks.size();
  }
  return ranks > 1;
}

}  // namespace

Phase phase_of(const Side& side) {
  return side.call != nullptr ? phase_of(side.trace(), *side.call) : Phase::user;
}

Comparison compare_sides(const Side& side, const Side& other) {
  const Sources& own = side.member->snapshot->sources;
  if (side.member->snapshot == other.member->snapshot)
    return compare_sites(own, side.surroundings(), other.surroundings());
  // Each host collected only the lines that its own ranks point at.
  Sources both = own;
  for (const auto& [file, lines] : other.member->snapshot->sources)
    both[file].insert(lines.begin(), lines.end());
  return compare_sites(both, side.surroundings(), other.surroundings());
}

Reading read_split(const Split& split) {
  if (has_routine_transfers(split)) return {};
  const Side& odd = split.odd();
  const Side& usual = split.usual();
  if (odd.group == usual.group && are_at_same_place(odd, usual)) return {Kind::same_place};

  const bool odd_steps = is_stepping(odd, usual);
  const bool usual_steps = is_stepping(usual, odd);
  if (odd_steps != usual_steps)
    return odd_steps ? read_beside_step(odd, usual) : read_beside_step(usual, odd);
  if (odd_steps && phase_of(odd) != phase_of(usual)) {
    return {Kind::skipped_backward, phase_of(odd) == Phase::forward ? &odd : &usual, true};
  }
  if (odd_steps) return split.seq == 0 ? Reading{} : Reading{Kind::same_place};

  for (const Side* looping : {&usual, &odd}) {
    const Side& other = split.other_than(*looping);
    if (looping->call != nullptr && is_in_loop(*looping, other)) {
      return {Kind::left_loop, &other,
              !trains_with_ddp(*looping) || begins_a_step(*looping, other)};
    }
  }
  if (split.seq != 0) return {Kind::extra_call, side_with_extra_call(odd, usual)};
  if (split.odd_is_outlier && earlier_calls(usual, odd) == 0 && compare_sides(odd, usual).guard)
    return {Kind::extra_call, &odd};
  // In different groups, only a call that breaks into both sides' routine is an extra one.
  for (const Side* side : {&odd, &usual}) {
    const Side& other = split.other_than(*side);
    const bool is_routine = earlier_calls(*side, other) > 1 && !compare_sides(other, *side).guard;
    if (is_routine && earlier_calls(other, *side) == 0 && compare_sides(*side, other).guard)
      return {Kind::extra_call, side};
  }
  return {};
}

}  // namespace ddpdiag
