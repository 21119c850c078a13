#include "analyzers/edit/omission.h"

#include <algorithm>
#include <compare>

#include "analyzers/program/control_flow.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

using Ground = Omission::Ground;

Comparison compare(const Move& move, const Move& other) {
  return compare_sites(sources_of(move.side, other.side), move.side.surroundings(),
                       other.side.surroundings());
}

std::partial_ordering compare_frames(const Stack& one, const Stack& other) {
  const auto [ours, theirs] = std::mismatch(
      one.rbegin(), one.rend(), other.rbegin(), other.rend(),
      [](const Frame& a, const Frame& b) { return short_place(a) == short_place(b); });
  if (ours == one.rend() || theirs == other.rend() || ours->function != theirs->function)
    return std::partial_ordering::unordered;
  return ours->line <=> theirs->line;
}

// By their lines in the function in which the stacks part.
std::partial_ordering compare_lines(const Stack& one, const Stack& other) {
  auto order = compare_frames(program_frames(one), program_frames(other));
  if (order == std::partial_ordering::unordered) order = compare_frames(one, other);
  // Both may be on one line: model(x).sum().backward()
  if (order == std::partial_ordering::unordered && phase_of(one) != phase_of(other) &&
      (phase_of(one) == Phase::backward || phase_of(other) == Phase::backward))
    return phase_of(one) <=> phase_of(other);
  return order;
}

// No framework above the call can run the user's code again.
bool is_in_users_hands(const Stack& site) {
  const Stack frames = program_frames(site);
  return std::all_of(std::ranges::find_if(frames, is_user_frame), frames.end(), is_user_frame);
}

// Each rule below tells whether the maker's call is the one that was left out.

bool has_joined(const Move& /*maker*/, const Move& lacker) {
  return is_join_shadow(lacker.side.site());
}

bool breaks_routine(const Move& maker, const Move& lacker) {
  const std::span<const Step> skipped = skipped_calls(maker, lacker);
  const auto moves = [&](const Move& to) {
    return lacker.routine->count_moves(lacker.previous(), to.place(), lacker.at);
  };
  // One more turn of a loop only puts off the call that follows it.
  return !skipped.empty() && moves(maker) > 1 && moves(lacker) == 0 &&
         loops_left(lacker, maker).empty();
}

// Something in the source leads past the call, and on to the lacker's.
bool can_be_left_out(const Move& maker, const Move& lacker) {
  const Comparison own = compare(maker, lacker);
  const bool shares_loop =
      own.relation == Relation::same_loop || own.relation == Relation::outer_loop;
  const Comparison theirs = compare(lacker, maker);
  if (own.relation == Relation::after_loops ||
      (theirs.earlier && !shares_loop && is_in_users_hands(maker.side.site())))
    return false;
  return !gates_between(maker, lacker).gates.empty();
}

// Empty if the thread has run past the call.
Stack live_stack(const Move& move) {
  const Thread* thread = leading_thread(*move.side.member);
  return thread != nullptr && same_place(thread->python, move.side.site()) ? thread->python
                                                                           : Stack{};
}

// Was an inner loop cut short, or was the call after it passed over? The outer loop's variable
// tells.
bool is_in_earlier_turn(const Move& maker, const Move& lacker) {
  if (compare(maker, lacker).relation != Relation::outer_loop &&
      compare(lacker, maker).relation != Relation::outer_loop)
    return false;
  const auto turn =
      compare_turns(sources_of(maker.side, lacker.side), live_stack(maker), live_stack(lacker));
  return std::is_lt(turn) || (std::is_eq(turn) && compare(maker, lacker).earlier);
}

bool was_due(const Move& maker, const Move& lacker) {
  return !skipped_calls(maker, lacker).empty();
}

// A rank that goes from a call that keeps coming to a new one further down has left a loop,
// even if that loop's source is not known. A forward is never what follows a training loop.
bool ends_unseen_loop(const Move& maker, const Move& lacker) {
  const bool is_loop = lacker.due() == maker.place() ||
                       (lacker.earlier(maker) > 0 && maker.side.phase() == Phase::backward);
  return is_loop && lacker.earlier(lacker) == 0 &&
         compare(lacker, maker).relation == Relation::unknown &&
         lacker.side.phase() != Phase::forward &&
         !std::is_lt(compare_lines(lacker.side.surroundings(), maker.side.surroundings()));
}

// A call that is new, where the other was due, has come in between.
bool interrupts_routine(const Move& maker, const Move& lacker) {
  return maker.earlier(maker) == 0 && maker.due() == lacker.place();
}

// From the last call on: first the lines below it, then those that a loop leads back to.
bool comes_first(const Move& maker, const Move& lacker) {
  const auto is_below = [&](const Move& move) {
    return std::is_lt(compare_lines(lacker.previous_site(), move.side.surroundings()));
  };
  if (is_below(maker) != is_below(lacker)) return is_below(maker);
  return std::is_lt(compare_lines(maker.side.surroundings(), lacker.side.surroundings()));
}

struct Rule {
  bool (*holds)(const Move& maker, const Move& lacker);
  Ground ground;
};

// The first that holds for exactly one of the two calls decides.
constexpr Rule rules[] = {
    {has_joined, Ground::source},
    {breaks_routine, Ground::routine},
    {can_be_left_out, Ground::source},
    {is_in_earlier_turn, Ground::source},
    {was_due, Ground::habit},
    {ends_unseen_loop, Ground::habit},
    {interrupts_routine, Ground::habit},
    {comes_first, Ground::lines},
};

}  // namespace

ForkCandidates gates_between(const Move& maker, const Move& lacker) {
  const ForkPaths paths{call_path_of(maker.side.surroundings()),
                        call_path_of(lacker.side.surroundings()),
                        call_path_of(lacker.previous_site())};
  return find_fork_candidates(sources_of(maker.side, lacker.side), paths);
}

std::vector<Frame> loops_left(const Move& maker, const Move& lacker) {
  const Sources sources = sources_of(maker.side, lacker.side);
  const Stack& here = lacker.side.surroundings();
  std::vector<Frame> loops = compare_sites(sources, here, maker.side.surroundings()).loops;
  if (lacker.earlier(maker) == 0) return {};
  if (program_frames(lacker.previous_site()).empty()) return loops;
  const std::vector<Frame> before = compare_sites(sources, here, lacker.previous_site()).loops;
  std::erase_if(loops, [&](const Frame& loop) { return std::ranges::count(before, loop) == 0; });
  return loops;
}

std::span<const Step> skipped_calls(const Move& maker, const Move& lacker) {
  const std::span<const Step> path = lacker.usual_path();
  const auto own = std::ranges::find(path, lacker.place(), &Step::place);
  if (own == path.end() || path.front().place != maker.place()) return {};
  const std::span<const Step> skipped{path.begin(), own};
  // Any call of a loop comes up in the end. The lacker's must do so within a turn, in which DDP
  // makes a call for each bucket, unless it follows the loop.
  const auto next =
      std::ranges::find_if(skipped, [&](const Step& step) { return step.place != maker.place(); });
  const bool repeats =
      maker.side.phase() == Phase::backward && maker.place() != lacker.previous()
          ? std::ranges::count(next, skipped.end(), maker.place(), &Step::place) > 0
          : std::ranges::count(skipped, maker.place(), &Step::place) > 1;
  const bool shares_loop = compare(lacker, maker).relation == Relation::same_loop;
  return repeats && shares_loop ? std::span<const Step>{} : skipped;
}

std::optional<Omission> find_omission(const Departure& departure) {
  const Move& one = departure.one;
  const Move& other = departure.other;
  if (one.side.call == nullptr) return Omission{&other, &one, Ground::source};
  if (other.side.call == nullptr) return Omission{&one, &other, Ground::source};
  for (const auto [holds, ground] : rules) {
    const bool is_ones = holds(one, other);
    if (is_ones == holds(other, one)) continue;
    return is_ones ? Omission{&one, &other, ground} : Omission{&other, &one, ground};
  }
  return std::nullopt;
}

}  // namespace ddpdiag
