#include "analyzers/edit/changed_calls.h"

#include <algorithm>

#include "analyzers/job/alignment.h"
#include "analyzers/model/shape.h"

namespace ddpdiag {
namespace {

bool need_each_other(const Move& one, const Move& other) {
  return one.side.edges(other.side) && other.side.edges(one.side);
}

// A thread that only one rank has makes an extra call, not a race.
bool has_thread_of(const RankClass& side, const RankClass& other) {
  const auto is_it = [role = thread_role(other.site())](const Stack& stack) {
    return !stack.empty() && thread_role(stack) == role;
  };
  return std::ranges::any_of(side.trace().sites, is_it) ||
         std::ranges::any_of(side.member->process->threads, is_it, &Thread::python);
}

bool are_at_one_place(const Move& one, const Move& other) {
  const bool is_unknown = one.side.site().empty() || other.side.site().empty();
  return one.place() == other.place() || (is_unknown && one.side.phase() == other.side.phase() &&
                                          one.side.call->op.kind == other.side.call->op.kind);
}

// Whether the call is as all of the rank's earlier ones from that place were. Nothing unless there
// were several, and all alike.
std::optional<bool> is_as_ever(const Move& move) {
  const auto is_like = [](const Step& one, const Step& other) {
    return one.communicator == other.communicator &&
           without_shape(one.call->op) == without_shape(other.call->op) &&
           one.call->model == other.call->model;
  };
  const Step* first = nullptr;
  int count = 0;
  for (const Step& step : std::span{move.routine->steps}.first(move.at)) {
    if (step.place != move.place()) continue;
    if (count++ == 0) first = &step;
    if (!is_like(step, *first)) return std::nullopt;
  }
  if (count < 2 || move.place() == 0) return std::nullopt;
  return is_like(move.routine->steps[move.at], *first);
}

// The one whose call disagrees with another in the group that it went to.
const Member* misplaced_caller(const Move& one, const Move& other) {
  for (const Move* move : {&one, &other}) {
    if (first_mismatch(*move->side.group) == move->side.call->seq) return move->side.member;
  }
  return nullptr;
}

}  // namespace

bool are_in_other_threads(const RankClass& one, const RankClass& other) {
  const auto is_whole = [](const Stack& site) {
    return !site.empty() && (!thread_role(site).empty() || site.back().function == "<module>" ||
                             site.back().function == "_run_module_as_main");
  };
  return is_whole(one.site()) && is_whole(other.site()) &&
         thread_role(one.site()) != thread_role(other.site());
}

std::optional<Change> change_between(const Move& one, const Move& other) {
  const RankClass& ours = one.side;
  const RankClass& theirs = other.side;
  if (ours.call == nullptr || theirs.call == nullptr) return std::nullopt;
  if (ours.group != theirs.group)
    return one.place() == other.place() ? std::optional{Change::group} : std::nullopt;
  if (ours.call->model != 0 && theirs.call->model != 0 && ours.call->model != theirs.call->model)
    return Change::model;
  if (are_in_other_threads(ours, theirs) && has_thread_of(ours, theirs) &&
      has_thread_of(theirs, ours))
    return Change::thread;
  const bool both_build = ours.phase() == Phase::constructor && theirs.phase() == ours.phase();
  if (!both_build && !are_at_one_place(one, other)) return std::nullopt;
  return Change::arguments;
}

std::optional<Account> read_change(Change change, const Move& one, const Move& other) {
  Account account = account_of(EditKind::changed, one, other);
  account.edit.change = change;
  const std::optional<bool> ours = is_as_ever(one);
  const std::optional<bool> theirs = is_as_ever(other);
  if (ours && theirs && ours != theirs) account.breaker = (*ours ? other : one).side.member;
  if (need_each_other(one, other)) return account;
  if (account.breaker == nullptr) account.breaker = misplaced_caller(one, other);
  return account.breaker != nullptr ? std::optional{account} : std::nullopt;
}

bool are_swapped(const Move& one, const Move& other) {
  const auto goes_on = [](const Move& move, const Move& to) {
    return to.place() != 0 && move.routine->place_at(move.at + 1) == to.place() &&
           move.previous() != to.place() && move.previous() != move.place();
  };
  return goes_on(one, other) && goes_on(other, one);
}

std::optional<Account> read_other_call(const Move& one, const Move& other) {
  if (!need_each_other(one, other) || one.side.is_in_transfer() || other.side.is_in_transfer())
    return std::nullopt;
  const bool is_swap = are_swapped(one, other);
  Account account = account_of(is_swap ? EditKind::swapped : EditKind::changed, one, other);
  if (!is_swap && one.side.group != other.side.group) account.edit.change = Change::group;
  account.breaker = breaker_of(one, other);
  return account;
}

}  // namespace ddpdiag
