#include "analyzers/edit/edit.h"

#include <algorithm>
#include <set>

#include "analyzers/edit/edit_cause.h"
#include "analyzers/edit/omission.h"
#include "analyzers/edit/strays.h"
#include "analyzers/edit/training.h"
#include "analyzers/job/alignment.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

Account account_of(EditKind kind, const Move& maker, const Move& lacker) {
  return {{.kind = kind,
           .maker = maker.side,
           .lacker = lacker.side,
           .site = maker.side.site(),
           .operation = maker.side.call != nullptr ? maker.side.call->op.kind : OpKind::unknown,
           .last_common = lacker.previous_site(),
           .is_direct = maker.previous() == lacker.previous(),
           .earlier = lacker.earlier(maker)},
          maker,
          lacker};
}

// A thread that only one rank has makes an extra call, not a race.
bool has_thread_of(const RankClass& side, const RankClass& other) {
  const auto is_it = [role = thread_role(other.site())](const Stack& stack) {
    return !stack.empty() && thread_role(stack) == role;
  };
  return std::ranges::any_of(side.trace().sites, is_it) ||
         std::ranges::any_of(side.member->process->threads, is_it, &Thread::python);
}

// A site that was cut short shows no thread.
bool are_in_other_threads(const RankClass& one, const RankClass& other) {
  const auto is_whole = [](const Stack& site) {
    return !site.empty() && (!thread_role(site).empty() || site.back().function == "<module>" ||
                             site.back().function == "_run_module_as_main");
  };
  return is_whole(one.site()) && is_whole(other.site()) &&
         thread_role(one.site()) != thread_role(other.site());
}

bool are_at_one_place(const Move& one, const Move& other) {
  const bool is_unknown = one.side.site().empty() || other.side.site().empty();
  return one.place() == other.place() || (is_unknown && one.side.phase() == other.side.phase() &&
                                          one.side.call->op.kind == other.side.call->op.kind);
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

// Whether the call is as all of the rank's earlier ones from that place were. Nothing unless there
// were several, and all alike.
std::optional<bool> is_as_ever(const Move& move) {
  const auto is_like = [](const Step& one, const Step& other) {
    return one.communicator == other.communicator && one.call->op == other.call->op &&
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

Account read_change(Change change, const Move& one, const Move& other) {
  Account account = account_of(EditKind::changed, one, other);
  account.edit.change = change;
  const std::optional<bool> ours = is_as_ever(one);
  const std::optional<bool> theirs = is_as_ever(other);
  if (ours && theirs && ours != theirs) account.breaker = (*ours ? other : one).side.member;
  return account;
}

// The one whose call disagrees with another in the group that it went to.
const Member* misplaced_caller(const Move& one, const Move& other) {
  for (const Move* move : {&one, &other}) {
    if (first_mismatch(*move->side.group) == move->side.call->seq) return move->side.member;
  }
  return nullptr;
}

// Each went on to the other's call, which it was not on its way to in any case.
bool are_swapped(const Move& one, const Move& other) {
  const auto goes_on = [](const Move& move, const Move& to) {
    return to.place() != 0 && move.routine->place_at(move.at + 1) == to.place() &&
           move.previous() != to.place() && move.previous() != move.place();
  };
  return goes_on(one, other) && goes_on(other, one);
}

// One side does as it has done every time, and the other as it never has.
const Member* breaker_of(const Move& one, const Move& other) {
  const auto moves = [](const Move& move) {
    return move.routine->count_moves(move.previous(), move.place(), move.at);
  };
  const auto breaks = [&](const Move& move, const Move& kept) {
    return moves(move) == 0 && moves(kept) > 1 &&
           move.routine->count(move.previous(), move.at) > 2 &&
           moves(kept) + 1 == kept.routine->count(kept.previous(), kept.at);
  };
  if (breaks(one, other)) return one.side.member;
  return breaks(other, one) ? other.side.member : nullptr;
}

// The two ends of a transfer are different lines, so the lacker is compared with its own past.
std::optional<Account> read_lost_transfer(const Move& maker, const Move& lacker) {
  if (maker.side.call == nullptr || lacker.side.call == nullptr) return std::nullopt;
  const std::span<const Step> path = lacker.usual_path();
  // PyTorch's recorder holds none of Gloo's transfers.
  const bool is_recorded =
      lacker.side.trace().source == TraceSource::shim || maker.side.group->backend != "gloo";
  if (!maker.side.is_in_transfer() || !is_recorded ||
      breaker_of(maker, lacker) != lacker.side.member || path.empty() ||
      std::ranges::count(path, lacker.place(), &Step::place) == 0)
    return std::nullopt;
  const auto is_answer = [&](const Step& step) {
    const Operation& op = step.call->op;
    return is_transfer(op.kind) && op.kind != maker.side.call->op.kind &&
           op.peer == maker.side.end->communicator->group_rank;
  };
  if (std::none_of(path.begin(), std::ranges::find(path, lacker.place(), &Step::place), is_answer))
    return std::nullopt;
  Account account = account_of(EditKind::skipped, maker, lacker);
  account.breaker = lacker.side.member;
  return account;
}

std::optional<Account> read_omission(const Omission& omission) {
  const Move& maker = *omission.maker;
  const Move& lacker = *omission.lacker;
  // Where ranks wait in different groups, the order of two lines alone shows no call left out.
  const bool is_shown = omission.ground != Omission::Ground::lines ||
                        (maker.side.group == lacker.side.group && !lacker.side.is_in_transfer());
  const bool is_pipelines =
      maker.side.is_in_transfer() &&
      (maker.side.call->seq > 1 || maker.side.ranks.size() > 1 || lacker.side.is_in_transfer() ||
       omission.ground != Omission::Ground::source);
  if (!is_shown || is_pipelines || !maker.side.needs(lacker.side)) return std::nullopt;
  Account account = account_of(EditKind::skipped, maker, lacker);
  Edit& edit = account.edit;
  const std::span<const Step> skipped = skipped_calls(maker, lacker);
  edit.loops = loops_left(maker, lacker);
  const ForkCandidates gates = gates_between(maker, lacker);
  const bool is_one_line = same_place(maker.side.site(), lacker.side.site());
  edit.is_unguarded = is_one_line || (gates.is_complete && gates.gates.empty());
  const bool has_no_source = compare_sites(sources_of(maker.side, lacker.side),
                                           lacker.side.surroundings(), maker.side.surroundings())
                                 .relation == Relation::unknown;
  const bool goes_round = lacker.side.call == nullptr || lacker.earlier(lacker) == 0 ||
                          std::ranges::count(skipped, lacker.previous(), &Step::place) > 0;
  if (!edit.loops.empty() || is_join_shadow(lacker.side.site()) ||
      (has_no_source && edit.earlier > 0 && goes_round && lacker.due() == maker.place()))
    edit.kind = EditKind::turns;
  edit.is_step = edit.kind == EditKind::turns
                     ? is_training_loop(maker, lacker, edit.loops)
                     : maker.side.phase() == Phase::backward || has_backward(lacker, skipped);
  if (omission.ground == Omission::Ground::routine && edit.kind != EditKind::turns)
    account.breaker = lacker.side.member;
  return account;
}

// The counts outlive the calls. They show the line that one side has used more often.
std::optional<Account> read_surplus(Routines& routines, const Departure& departure) {
  const Move& maker = departure.one;
  const SiteCount* best = nullptr;
  const auto score = [&](const SiteCount& count) {
    const PlaceId place = routines.place_of(maker.side.trace().site(count.site), count.kind);
    // Two lines that pair up by design are a surplus too, but usually an old one.
    return std::tuple{
        departure.drift->surplus.at(place) > 0, count.kind == maker.side.call->op.kind,
        departure.other.routine->count(place, departure.other.at) == 0, count.last_seq};
  };
  for (const SiteCount& count : maker.side.end->communicator->site_counts) {
    if (std::get<0>(score(count)) && (best == nullptr || score(count) > score(*best)))
      best = &count;
  }
  if (best == nullptr || is_join_shadow(maker.side.trace().site(best->site))) return std::nullopt;
  Account account = account_of(EditKind::skipped, maker, departure.other);
  Edit& edit = account.edit;
  edit.site = maker.side.trace().site(best->site);
  edit.operation = best->kind;
  edit.last_common = {};
  account.has_moves = false;
  edit.earlier = departure.other.routine->count(routines.place_of(edit.site, best->kind), 0);
  edit.is_step = phase_of(edit.site) == Phase::backward;
  return account;
}

std::optional<Account> read_calls(const Departure& departure) {
  const Move& one = departure.one;
  const Move& other = departure.other;
  if (auto account = read_lost_transfer(one, other)) return account;
  if (auto account = read_lost_transfer(other, one)) return account;
  const bool has_transfer = one.side.is_in_transfer() || other.side.is_in_transfer();
  const bool is_mutual = one.side.needs(other.side) && other.side.needs(one.side);
  if (const auto change = change_between(one, other); change && !has_transfer) {
    Account account = read_change(*change, one, other);
    if (is_mutual) return account;
    if (account.breaker == nullptr) account.breaker = misplaced_caller(one, other);
    return account.breaker != nullptr ? std::optional{account} : std::nullopt;
  }
  if (are_in_other_threads(one.side, other.side)) {
    const bool is_ones = !thread_role(one.side.site()).empty();
    return account_of(EditKind::skipped, is_ones ? one : other, is_ones ? other : one);
  }
  const bool is_swap = are_swapped(one, other);
  const bool are_arms =
      compare_sites(sources_of(one.side, other.side), one.side.site(), other.side.site())
          .sibling_branches;
  if (!is_swap && !are_arms) {
    if (const auto omission = find_omission(departure)) return read_omission(*omission);
  }
  // Two arms of one `if` or one line make other calls.
  const bool is_changed = are_arms || same_place(one.side.site(), other.side.site());
  if (!is_mutual || has_transfer || !(is_swap || is_changed)) return std::nullopt;
  Account account = account_of(is_swap ? EditKind::swapped : EditKind::changed, one, other);
  if (!is_swap && one.side.group != other.side.group) account.edit.change = Change::group;
  account.breaker = breaker_of(one, other);
  return account;
}

void add_drift(Account& account, Routines& routines, const Departure& departure) {
  Edit& edit = account.edit;
  edit.has_drifted = true;
  if (departure.drift->is_whole) edit.first_seq = departure.drift->first_seq;
  for (const SiteCount& count : edit.maker.end->communicator->site_counts) {
    if (!departure.drift->is_whole && edit.earlier == 0 &&
        edit.maker.trace().site(count.site) == edit.site)
      edit.first_seq = count.first_seq;
  }
  const auto found = departure.drift->surplus.find(routines.place_of(edit.site, edit.operation));
  const int sign = edit.maker.member == departure.one.side.member ? 1 : -1;
  if (found != departure.drift->surplus.end())
    edit.surplus = std::max<std::int64_t>(sign * found->second, 0);
}

std::optional<Account> read(const Job& job, Routines& routines, const Divergence& divergence) {
  const std::vector<Departure> departures =
      find_departures(job, routines, divergence.odd(), divergence.usual());
  if (departures.empty()) return std::nullopt;
  const Departure& last = departures.back();
  if (divergence.are_paired && divergence.odd().is_in_transfer())
    return read_change(Change::arguments, last.one, last.other);
  // Models and threads that were mixed up are seen in the calls themselves.
  const bool is_mixed =
      divergence.are_paired && change_between(last.one, last.other) >= Change::model;
  for (const Departure& departure : is_mixed ? std::span{&last, 1} : std::span{departures}) {
    const bool is_lost = departure.drift && departure.drift->first_seq == 0;
    std::optional<Account> account =
        is_lost ? read_surplus(routines, departure) : read_calls(departure);
    if (!account || (departure.drift && !account->edit.is_omission())) continue;
    if (departure.drift) add_drift(*account, routines, departure);
    return account;
  }
  const auto needs = [](const RankClass& one, const RankClass& other) {
    return one.call == nullptr || one.needs(other);
  };
  if (!needs(divergence.odd(), divergence.usual()) || !needs(divergence.usual(), divergence.odd()))
    return std::nullopt;
  return account_of(EditKind::unknown, last.one, last.other);
}

}  // namespace

std::optional<Edit> read_edit(const Job& job, Routines& routines, const Divergence& divergence) {
  const std::optional<Account> account = read(job, routines, divergence);
  return account ? std::optional{account->edit} : std::nullopt;
}

Edit edit_of(const Job& job, const Divergence& divergence) {
  Routines routines;
  const std::optional<Account> account = read(job, routines, divergence);
  if (!account) return {.maker = divergence.odd(), .lacker = divergence.usual()};
  Edit edit = account->edit;
  edit.strays = find_strays(job, routines, divergence, *account);
  if (edit.kind == EditKind::skipped && !edit.blames(edit.lacker)) edit.kind = EditKind::added;
  std::set<const Routine*> asked;
  const auto has_site = [&,
                         place = routines.place_of(edit.site, edit.operation)](const Member& one) {
    const Routine& routine = routines.of(one, thread_role(edit.site));
    return !edit.maker.ranks.contains(one.rank) && asked.insert(&routine).second &&
           routine.count(place, routine.steps.size()) > 0;
  };
  edit.is_alone = edit.kind == EditKind::added && std::ranges::none_of(job.members, has_site);
  edit.cause = cause_of(edit, divergence);
  return edit;
}

}  // namespace ddpdiag
