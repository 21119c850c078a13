#include "analyzers/evidence/divergence.h"

#include <algorithm>
#include <set>

#include "analyzers/evidence/diverged_ranks.h"
#include "analyzers/evidence/drift.h"
#include "analyzers/job/alignment.h"
#include "analyzers/libraries/call_site.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"
#include "analyzers/progress/wait_model.h"

namespace ddpdiag {
namespace {

// Past this many, further ranks join the last side: a table of more would not be read.
constexpr std::size_t max_sides = 64;

template <typename Alike>
void add_to_side(std::vector<RankClass>& sides, const RankClass& one, Alike alike) {
  auto side =
      std::ranges::find_if(sides, [&](const RankClass& known) { return alike(known, one); });
  if (side == sides.end() && sides.size() < max_sides) return sides.push_back(one);
  (side == sides.end() ? sides.back() : *side).ranks.insert(one.member->rank);
}

std::optional<Divergence> make_split(std::vector<RankClass> sides, std::uint64_t seq,
                                     bool unfinished) {
  if (sides.size() < 2) return std::nullopt;
  std::ranges::stable_sort(sides, std::greater{},
                           [](const RankClass& side) { return side.ranks.size(); });
  return Divergence{std::move(sides), seq, unfinished};
}

std::optional<Divergence> split_at(const Group& group, std::uint64_t seq) {
  std::vector<RankClass> sides;
  bool unfinished = false;
  for (const GroupEndpoint& end : group.ends) {
    const Call* call = end.collective(seq);
    if (call == nullptr) continue;
    unfinished |= call->state != CallState::finished;
    add_to_side(sides, {{end.rank()}, end.member, &group, &end, call},
                [](const RankClass& a, const RankClass& b) {
                  return agree(a.call->op, b.call->op) &&
                         !mix_models(*a.end, *a.call, *b.end, *b.call);
                });
  }
  return make_split(std::move(sides), seq, unfinished);
}

// Told by a rank that took part in both, since clocks differ between hosts.
bool happened_before(const Divergence& one, const Divergence& other) {
  for (const RankClass& side : one.sides) {
    const GroupEndpoint* end = other.usual().group->end_of(side.member->rank);
    if (const Call* call = end != nullptr ? end->collective(other.seq) : nullptr) {
      return side.call->order < call->order;
    }
  }
  const auto time = [](const RankClass& side) { return side.trace().start_of(*side.call).time; };
  return one.odd().member->snapshot == other.odd().member->snapshot &&
         time(one.odd()) < time(other.odd());
}

std::optional<Divergence> earliest_mismatch(const Job& job, const WaitGraph& graph) {
  std::optional<Divergence> earliest;
  for (const Group& group : job.groups) {
    if (std::ranges::none_of(group.ends, [&](const auto& end) { return graph.holds(end.rank()); }))
      continue;
    const auto seq = first_mismatch(group);
    auto divergence = seq ? split_at(group, *seq) : std::nullopt;
    if (divergence && (!earliest || happened_before(*divergence, *earliest)))
      earliest = std::move(divergence);
  }
  return earliest;
}

RankClass side_of(const WaitEdge& need) {
  return {{need.member->rank}, need.member, need.group, need.end, need.call};
}

std::optional<Divergence> mismatched_transfer(const WaitGraph& graph) {
  for (const WaitEdge& need : graph.needs) {
    if (!need.mismatch || !is_transfer(need.call->op.kind)) continue;
    const Partner partner = partner_of(*need.group, *need.end, *need.call);
    if (partner.call == nullptr) continue;
    return make_split(
        {side_of(need),
         {{partner.rank}, partner.end->member, need.group, partner.end, partner.call}},
        0, true);
  }
  return std::nullopt;
}

// It destroys its groups one by one, and the source does not lead from there to the caller's place.
bool is_tearing_down(const Member& member, const RankClass& caller) {
  if (!destroys_subgroup(member)) return false;
  const Comparison place =
      compare_sites(member.snapshot->sources, member.main_thread()->python, caller.surroundings());
  return place.relation == Relation::after_loops ||
         (place.relation == Relation::unknown && !place.earlier);
}

bool left_cleanly(const Member* member, const RankClass& caller) {
  if (member == nullptr || !(has_left(*member) || is_tearing_down(*member, caller))) return false;
  const auto& ending = member->process->ending;
  if (ending && ending->exit_code == 0) return true;
  // A launcher may have signalled it while it was closing down.
  const Thread* main = member->main_thread();
  const bool raised =
      last_exception(member->process->printed) || (main != nullptr && main->exception);
  const Communicator* world = member->world();
  const bool closed = world != nullptr && world->state == CommunicatorState::closed;
  const bool cut_short = ending && !ending->exit_code && member->process->sent_signal && closed;
  return !raised && (!member->ended_badly() || cut_short);
}

std::optional<Divergence> some_left(const Job& job, const WaitGraph& graph) {
  for (const WaitEdge& need : graph.needs) {
    if (need.call == nullptr || need.end->collective(need.call->seq) != need.call) continue;
    RankClass callers = side_of(need);
    if (need.awaited.empty() || !left_cleanly(job.member(need.awaited.front()), callers)) continue;
    for (const GroupEndpoint& end : need.group->ends) {
      if (end.communicator->collective_count >= need.call->seq) callers.ranks.insert(end.rank());
    }
    const Rank first = need.awaited.front();
    RankClass leavers{{}, job.member(first), need.group, need.group->end_of(first)};
    for (const Rank rank : need.awaited) {
      if (left_cleanly(job.member(rank), callers)) leavers.ranks.insert(rank);
    }
    return make_split({callers, leavers}, need.call->seq, true);
  }
  return std::nullopt;
}

// Ranks that fell behind in one group wait there, while its other members have gone on to another.
std::optional<Divergence> behind_by_drift(const WaitGraph& graph) {
  std::set<std::pair<const void*, const void*>> tried;
  for (const Rank rank : graph.cycle) {
    const WaitEdge& need = *graph.need_of(rank);
    if (need.call == nullptr || is_transfer(need.call->op.kind) || need.awaited.empty()) continue;
    const WaitEdge* ahead = graph.need_of(need.awaited.front());
    if (ahead == nullptr || ahead->call == nullptr ||
        !tried
             .emplace(need.end->communicator->collectives.identity(),
                      ahead->member->trace().sites.identity())
             .second)
      continue;
    RankClass behind = side_of(need);
    RankClass others = side_of(*ahead);
    behind.ranks = need.group->members.without(others.ranks = need.awaited);
    auto divergence = make_split({behind, others}, 0, true);
    if (divergence && find_drift(*divergence)) return divergence;
  }
  return std::nullopt;
}

std::optional<Divergence> sides_of_cycle(const WaitGraph& graph) {
  std::vector<RankClass> ranks;
  std::vector<RankClass> sides;
  for (const Rank rank : graph.cycle) {
    const WaitEdge& need = *graph.need_of(rank);
    if (need.call == nullptr) return std::nullopt;
    add_to_side(sides, ranks.emplace_back(side_of(need)),
                [](const RankClass& a, const RankClass& b) {
                  if (a.call->op.kind != b.call->op.kind) return false;
                  // Each slice of a model-parallel job takes its step in a data-parallel group of
                  // its own.
                  return a.group == b.group ||
                         (phase_of(a.site()) == Phase::backward && same_place(a.site(), b.site()));
                });
  }
  const bool has_transfers = std::ranges::any_of(
      sides, [](const RankClass& side) { return is_transfer(side.call->op.kind); });
  if (sides.size() > 2 || has_transfers) {
    if (auto divergence = split_at_outlier(ranks, graph)) return divergence;
  }
  // A stage that has joined the collective holds nobody up, and still has a vote.
  for (RankClass& side : sides) {
    if (!has_transfers || is_transfer(side.call->op.kind)) continue;
    for (const GroupEndpoint& end : side.group->ends) {
      const Call* call = end.collective(side.call->seq);
      if (call != nullptr && same_place(end.member->trace().site(call->site), side.site()))
        side.ranks.insert(end.rank());
    }
  }
  return make_split(std::move(sides), 0, true);
}

bool lacks_caller(const Stack& site) { return site.empty() || is_autograd_hook(site); }

}  // namespace

const Stack& RankClass::site() const {
  const Stack& recorded = trace().site(call != nullptr ? call->site : 0);
  const Thread* main = member->main_thread();
  if (!lacks_caller(recorded) || call == nullptr || main == nullptr) return recorded;
  return phase_of(main->python) == Phase::backward ? main->python : recorded;
}

const Stack* RankClass::forward_before() const {
  if (call == nullptr || !lacks_caller(site())) return nullptr;
  const auto& calls = end->communicator->collectives;
  const auto forward = std::find_if(calls.rbegin(), calls.rend(), [&](const Call& one) {
    return one.order < call->order && phase_of(trace().site(one.site)) == Phase::forward;
  });
  return forward != calls.rend() ? &trace().site(forward->site) : nullptr;
}

const Stack& RankClass::surroundings() const {
  if (call == nullptr || !lacks_caller(site())) return site();
  if (const Stack* forward = forward_before()) return *forward;
  const Thread* main = member->main_thread();
  return main != nullptr ? main->python : site();
}

const RankClass& Divergence::other_than(const RankClass& side) const {
  return &side == &usual() ? odd() : usual();
}

bool Divergence::gave_wrong_data() const {
  if (unfinished || odd().call == nullptr || usual().call == nullptr) return false;
  const Operation& one = odd().call->op;
  const Operation& other = usual().call->op;
  return one.kind != other.kind || hang_together(*odd().group, one, other);
}

std::optional<Divergence> find_divergence(const Job& job, const WaitGraph& graph) {
  if (auto divergence = earliest_mismatch(job, graph)) return divergence;
  if (auto divergence = mismatched_transfer(graph)) return divergence;
  if (auto divergence = some_left(job, graph)) return divergence;
  if (auto divergence = behind_by_drift(graph)) return divergence;
  return sides_of_cycle(graph);
}

}  // namespace ddpdiag
