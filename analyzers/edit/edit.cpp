#include "analyzers/edit/edit.h"

#include <algorithm>
#include <set>

#include "analyzers/edit/changed_calls.h"
#include "analyzers/edit/edit_cause.h"
#include "analyzers/edit/missing_calls.h"
#include "analyzers/edit/strays.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

std::optional<Account> read_calls(const Departure& departure) {
  const Move& one = departure.one;
  const Move& other = departure.other;
  if (auto account = read_lost_transfer(one, other)) return account;
  if (auto account = read_lost_transfer(other, one)) return account;
  const bool has_transfer = one.side.is_in_transfer() || other.side.is_in_transfer();
  if (const auto change = change_between(one, other); change && !has_transfer)
    return read_change(*change, one, other);
  if (are_in_other_threads(one.side, other.side)) {
    const bool is_ones = !thread_role(one.side.site()).empty();
    return account_of(EditKind::skipped, is_ones ? one : other, is_ones ? other : one);
  }
  const Comparison sites =
      compare_sites(sources_of(one.side, other.side), one.side.site(), other.side.site());
  if (are_swapped(one, other) || sites.sibling_branches) return read_other_call(one, other);
  if (const auto omission = find_omission(departure)) return read_omission(*omission);
  return same_place(one.side.site(), other.side.site()) ? read_other_call(one, other)
                                                        : std::nullopt;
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
  const auto edges = [](const RankClass& one, const RankClass& other) {
    return one.call == nullptr || one.edges(other);
  };
  if (!edges(divergence.odd(), divergence.usual()) || !edges(divergence.usual(), divergence.odd()))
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
