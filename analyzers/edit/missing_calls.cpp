#include "analyzers/edit/missing_calls.h"

#include <algorithm>

#include "analyzers/edit/training.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {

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
  if (!is_shown || is_pipelines || !maker.side.edges(lacker.side)) return std::nullopt;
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

}  // namespace ddpdiag
