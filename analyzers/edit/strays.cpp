#include "analyzers/edit/strays.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/evidence/differences.h"
#include "analyzers/model/sides.h"
#include "analyzers/program/call_path.h"
#include "analyzers/program/gates.h"

namespace ddpdiag {
namespace {

// Where the rank went from the call that the move began at. 0 if it is not known to have got there.
PlaceId answer_to(const Move& move, const Routine& routine) {
  if (move.previous() == 0 || !move.routine->is_counted || !routine.is_counted) return 0;
  return routine.place_after(move.previous(), move.routine->count(move.previous(), move.at - 1));
}

// Where the rank went from each of its calls from that place before `at`, by their number.
std::map<std::uint64_t, PlaceId> answers_in(const Routine& routine, PlaceId from, std::size_t at) {
  std::map<std::uint64_t, PlaceId> answers;
  std::uint64_t seen = routine.count(from, 0);
  for (std::size_t next = 1; next < at; ++next) {
    if (routine.steps[next - 1].place == from) answers[seen++] = routine.steps[next].place;
  }
  return answers;
}

// A rank that has chosen otherwise between these two calls before, and without harm, counts its
// calls in another way. So do the stages of a pipeline, which warm up for different lengths.
bool has_chosen_alike(const Routine& routine, const Move& move, const Move& other) {
  const auto is_choice = [&](PlaceId to) { return to == move.place() || to == other.place(); };
  const auto own = answers_in(routine, move.previous(), routine.steps.size());
  return std::ranges::all_of(answers_in(*move.routine, move.previous(), move.at),
                             [&](const auto& theirs) {
                               const auto ours = own.find(theirs.first);
                               return ours == own.end() || ours->second == theirs.second ||
                                      !is_choice(ours->second) || !is_choice(theirs.second);
                             });
}

// The ranks outside the divergence that did as `move` did, and not as `other` did.
RankSet witnesses_for(const Job& job, Routines& routines, const Divergence& divergence,
                      const Move& move, const Move& other) {
  if (move.place() == 0) return {};
  const std::string role = thread_role(move.side.site());
  const bool is_used_to_it = move.earlier(other) > 0;
  std::map<const Routine*, bool> agrees;
  std::vector<Rank> ranks;
  for (const Member& member : job.members) {
    const auto has_it = [&](const RankClass& side) { return side.ranks.contains(member.rank); };
    if (std::ranges::any_of(divergence.sides, has_it)) continue;
    const Routine& routine = routines.of(member, role);
    const auto [entry, is_new] = agrees.try_emplace(&routine);
    // A rank that lacks a call which both sides are used to has another job.
    if (is_new && (!is_used_to_it || routine.count(other.place(), routine.steps.size()) > 0) &&
        answer_to(move, routine) == move.place() && has_chosen_alike(routine, move, other)) {
      const PlaceId elsewhere = answer_to(other, routine);
      entry->second = elsewhere != other.place() &&
                      (elsewhere != 0 || (other.at == 0 && other.routine->is_whole));
    }
    if (entry->second) ranks.push_back(member.rank);
  }
  return RankSet{std::move(ranks)};
}

std::optional<Strays> by_witnesses(const Job& job, Routines& routines, const Divergence& divergence,
                                   const Move& one, const Move& other) {
  // The two ends of a transfer are different places by design.
  if (one.place() == other.place() || (one.side.is_in_transfer() && other.side.is_in_transfer()))
    return std::nullopt;
  const RankSet for_one = witnesses_for(job, routines, divergence, one, other);
  const RankSet for_other = witnesses_for(job, routines, divergence, other, one);
  const std::size_t ones = one.side.ranks.size() + for_one.size();
  const std::size_t others = other.side.ranks.size() + for_other.size();
  if (ones > others && !for_one.empty())
    return Strays{other.side.ranks, Reason::witnesses, for_one};
  if (others > ones && !for_other.empty())
    return Strays{one.side.ranks, Reason::witnesses, for_other};
  return std::nullopt;
}

// The last words of the variables that are tested on the way to the call.
std::set<std::string> names_tested_before(const Edit& edit) {
  std::set<std::string> names;
  for (const Frame& frame : call_path_of(edit.site)) {
    const Outline outline{edit.maker.member->snapshot->sources, frame.file};
    for (const Gate& gate : gates_of(outline, frame.line)) {
      for (const Expression& variable : gate.variables()) names.insert(variable.word);
    }
  }
  return names;
}

// Each side does as it was told, so their routines do not show which was told wrong.
//
//   train.py --metrics.log-every 3     # On one rank, and 2 on the rest.
//   if step % config.log_every == 0:
std::optional<Strays> by_setting(const Job& job, const Edit& edit) {
  if (!edit.is_omission()) return std::nullopt;
  const std::set<std::string> tested = names_tested_before(edit);
  if (tested.empty()) return std::nullopt;
  for (const RankClass* side : {&edit.maker, &edit.lacker}) {
    for (const Difference& difference : find_differences(job, side->ranks)) {
      std::string name = difference.name.substr(difference.name.rfind('.') + 1);
      name.erase(0, name.find_first_not_of('-'));
      std::ranges::replace(name, '-', '_');
      if (difference.kind == SettingKind::argument && tested.contains(name) &&
          difference.peers.size() > side->ranks.size())
        return Strays{side->ranks, Reason::setting};
    }
  }
  return std::nullopt;
}

Strays by_size(const Divergence& divergence) {
  std::vector<RankSet> sides;
  for (const RankClass& side : divergence.sides) sides.push_back(side.ranks);
  const Minority minority = minority_of(sides);
  return {minority.ranks, minority.is_tie ? Reason::none : Reason::majority};
}

bool is_alone_in_habit(const Move& move, const Move& other) {
  return move.place() != 0 && move.due() == move.place() && other.due() != other.place();
}

// A rank that was not seen could make either side the larger, and calls that were forgotten, or
// whose lines are unknown, could have put either side behind.
bool is_all_seen(const Job& job, const Move& maker, const Move& lacker) {
  const Group& group = *maker.side.group;
  const bool lacks_rank = std::ssize(group.ends) < group.size && !job.unseen_ranks().empty();
  return !lacks_rank && maker.routine->is_counted && lacker.routine->is_counted &&
         maker.side.member->has_history() && !maker.side.site().empty();
}

}  // namespace

Strays find_strays(const Job& job, Routines& routines, const Divergence& divergence,
                   const Account& account) {
  const Move& maker = account.maker;
  const Move& lacker = account.lacker;
  const Edit& edit = account.edit;
  Strays fewer = by_size(divergence);
  if (divergence.sides.size() > 2) return fewer;
  if (auto strays = by_setting(job, edit)) return *strays;
  if (edit.kind != EditKind::unknown && account.has_moves) {
    if (auto strays = by_witnesses(job, routines, divergence, maker, lacker)) return *strays;
  }
  if (account.breaker != nullptr)
    return {(account.breaker == maker.side.member ? maker : lacker).side.ranks, Reason::routine};
  if (fewer.reason == Reason::majority || edit.kind == EditKind::unknown) return fewer;
  const bool are_alike = maker.place() == lacker.place() || maker.side.is_in_transfer();
  if (edit.kind == EditKind::changed && are_alike) return fewer;
  if (!is_all_seen(job, maker, lacker)) return fewer;
  if (account.has_moves && is_alone_in_habit(maker, lacker))
    return {lacker.side.ranks, Reason::habit};
  if (account.has_moves && is_alone_in_habit(lacker, maker))
    return {maker.side.ranks, Reason::habit};
  if (edit.kind == EditKind::turns) return {lacker.side.ranks, Reason::novelty};
  if (edit.is_step && !edit.has_drifted) return {lacker.side.ranks, Reason::novelty};
  if (edit.is_omission() && edit.earlier == 0) return {maker.side.ranks, Reason::novelty};
  return fewer;
}

}  // namespace ddpdiag
