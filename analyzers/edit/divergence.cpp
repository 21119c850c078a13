#include "analyzers/edit/divergence.h"

#include <algorithm>
#include <set>

#include "analyzers/edit/edit.h"
#include "analyzers/job/alignment.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

// Past this many, further ranks join the last side: a table of more would not be read.
constexpr std::size_t max_sides = 64;
// Each takes a pass through two ranks' calls.
constexpr std::size_t max_standoffs = 256;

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

// The call before failed, as it does when a member dies, and a handler made this one.
bool may_follow_unseen_rank(const Group& group, std::uint64_t seq) {
  return std::ssize(group.ends) < group.size &&
         std::ranges::any_of(group.ends, [&](const GroupEndpoint& end) {
           const Call* before = end.collective(seq - 1);
           return before != nullptr && before->state == CallState::failed;
         });
}

std::optional<Divergence> earliest_mismatch(const Job& job, const WaitGraph& graph) {
  std::optional<Divergence> earliest;
  for (const Group& group : job.groups) {
    if (std::ranges::none_of(group.ends, [&](const auto& end) { return graph.holds(end.rank()); }))
      continue;
    const auto seq = first_mismatch(group);
    if (seq && may_follow_unseen_rank(group, *seq)) continue;
    auto divergence = seq ? split_at(group, *seq) : std::nullopt;
    if (divergence && (!earliest || happened_before(*divergence, *earliest)))
      earliest = std::move(divergence);
  }
  return earliest;
}

RankClass side_of(const WaitEdge& edge) {
  return {{edge.member->rank}, edge.member, edge.group, edge.end, edge.call};
}

std::optional<Divergence> mismatched_transfer(const WaitGraph& graph) {
  for (const WaitEdge& edge : graph.edges) {
    if (!edge.mismatch || !is_transfer(edge.call->op.kind)) continue;
    const Partner partner = partner_of(*edge.group, *edge.end, *edge.call);
    if (partner.call == nullptr) continue;
    return make_split(
        {side_of(edge),
         {{partner.rank}, partner.end->member, edge.group, partner.end, partner.call}},
        0, true);
  }
  return std::nullopt;
}

// A call that went to the wrong group disagrees with whatever came next there. It belongs with the
// ranks that wait for its caller at the same place.
std::optional<Divergence> in_wrong_group(const Divergence& mismatch, const WaitGraph& graph) {
  const RankClass& one = mismatch.odd();
  if (!mismatch.unfinished || same_place(one.site(), mismatch.usual().site())) return std::nullopt;
  for (const RankClass* side : {&one, &mismatch.usual()}) {
    std::optional<RankClass> waiters;
    for (const WaitEdge& edge : graph.edges) {
      if (side->phase() != Phase::user || edge.call == nullptr || edge.group == side->group ||
          edge.call->op.kind != side->call->op.kind || !edge.awaited.contains(side->member->rank) ||
          (waiters ? edge.group != waiters->group : !same_place(edge.site(), side->site())))
        continue;
      if (!waiters) waiters = side_of(edge);
      waiters->ranks.insert(edge.member->rank);
    }
    if (waiters) return make_split({*waiters, *side}, 0, true);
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
  for (const WaitEdge& edge : graph.edges) {
    if (edge.call == nullptr || edge.end->collective(edge.call->seq) != edge.call) continue;
    RankClass callers = side_of(edge);
    const auto seen = std::ranges::find_if(edge.awaited, [&](Rank one) { return job.member(one); });
    if (seen == edge.awaited.end() || !left_cleanly(job.member(*seen), callers)) continue;
    for (const GroupEndpoint& end : edge.group->ends) {
      if (end.communicator->collective_count >= edge.call->seq) callers.ranks.insert(end.rank());
    }
    const Rank first = *seen;
    RankClass leavers{{}, job.member(first), edge.group, edge.group->end_of(first)};
    for (const Rank rank : edge.awaited) {
      if (left_cleanly(job.member(rank), callers)) leavers.ranks.insert(rank);
    }
    return make_split({callers, leavers}, edge.call->seq, true);
  }
  return std::nullopt;
}

// The waiting ranks that came to one place in one way.
struct Waiters {
  std::vector<const WaitEdge*> edges;
  RankSet awaited;
};

// Those of them that are among `ranks`, with `first` to speak for them.
RankClass side_among(const Waiters& waiters, const RankSet& ranks, const WaitEdge& first) {
  std::vector<Rank> found{first.member->rank};
  for (const WaitEdge* edge : waiters.edges) {
    if (ranks.contains(edge->member->rank)) found.push_back(edge->member->rank);
  }
  RankClass side = side_of(first);
  side.ranks = RankSet{std::move(found)};
  return side;
}

// Ranks that wait for each other in different calls. In a job with many groups most waiting ranks
// are only behind, so each kind of wait is tried.
class Standoffs {
 public:
  Standoffs(const Job& job, const WaitGraph& graph) : job_{job}, graph_{graph} {
    std::set<std::pair<Way, const void*>> added;
    for (const Rank rank : graph.cycle) {
      const WaitEdge& edge = *graph.edge_of(rank);
      if (edge.call == nullptr) continue;
      const Way way = way_of(edge);
      by_way_[way].edges.push_back(&edge);
      if (added.emplace(way, edge.awaited.identity()).second)
        by_way_[way].awaited.insert(edge.awaited);
      const Kind kind{&routines_.of(*edge.member, ""), edge.call->order};
      kinds_[rank] = kind_numbers_.try_emplace(kind, kind_numbers_.size()).first->second;
    }
  }

  std::optional<Divergence> most_telling() {
    std::set<std::pair<std::size_t, const void*>> asked;
    std::set<std::pair<std::size_t, std::size_t>> tried;
    for (const auto& [rank, kind] : kinds_) {
      const WaitEdge& edge = *graph_.edge_of(rank);
      if (!asked.emplace(kind, edge.awaited.identity()).second) continue;
      for (const Rank awaited : edge.awaited) {
        const auto theirs = kinds_.find(awaited);
        if (theirs != kinds_.end() && tried.size() < max_standoffs &&
            tried.emplace(kind, theirs->second).second)
          consider(edge, *graph_.edge_of(awaited));
      }
    }
    return best_ ? make_split(with_fellows(std::move(best_->sides)), 0, true) : std::nullopt;
  }

 private:
  using Kind = std::pair<const Routine*, std::uint64_t>;
  using Way = std::pair<PlaceId, PlaceId>;  // The call before, and the one that it waits in.
  using Score = std::tuple<bool, bool, bool, bool>;

  Way way_of(const WaitEdge& edge) {
    const Routine& routine = routines_.of(*edge.member, thread_role(edge.site()));
    const std::size_t at = routine.index_of(edge.call);
    // A pipeline's stages come to a collective from transfers of their own.
    const bool follows_transfer = at > 0 && is_transfer(routine.steps[at - 1].call->op.kind);
    return {follows_transfer ? 0 : routine.place_at(at - 1), routines_.place_of(side_of(edge))};
  }

  Divergence between(const WaitEdge& edge, const WaitEdge& other) {
    const Waiters& ours = by_way_.at(way_of(edge));
    const Waiters& theirs = by_way_.at(way_of(other));
    std::vector<RankClass> sides;
    if (&ours != &theirs && other.awaited.contains(edge.member->rank)) {
      sides = {side_among(ours, theirs.awaited, edge), side_among(theirs, ours.awaited, other)};
    } else {
      const RankSet members = is_transfer(edge.call->op.kind) ? RankSet{} : edge.group->members;
      sides = {side_among(ours, members.without(edge.awaited), edge),
               side_among(theirs, edge.awaited, other)};
    }
    return *make_split(std::move(sides), 0, true);
  }

  // A rank that has joined the edited call holds nobody up, and is on its side all the same.
  std::vector<RankClass> with_fellows(std::vector<RankClass> sides) {
    for (RankClass& side : sides) {
      if (side.call != edited_ || side.is_in_transfer()) continue;
      for (const GroupEndpoint& end : side.group->ends) {
        const RankClass fellow{{}, end.member, side.group, &end, end.collective(side.call->seq)};
        if (routines_.place_of(fellow) == routines_.place_of(side)) side.ranks.insert(end.rank());
      }
    }
    return sides;
  }

  void consider(const WaitEdge& edge, const WaitEdge& other) {
    Divergence divergence = between(edge, other);
    const std::optional<Edit> edit = read_edit(job_, routines_, divergence);
    if (!edit) return;
    const Score score{edit->kind != EditKind::unknown, edit->has_drifted, edit->is_direct,
                      !edit->maker.is_in_transfer()};
    if (best_ && score <= best_score_) return;
    best_ = std::move(divergence);
    edited_ = edit->is_omission() && !edit->has_drifted ? edit->maker.call : nullptr;
    best_score_ = score;
  }

  const Job& job_;
  const WaitGraph& graph_;
  Routines routines_;
  std::map<Way, Waiters> by_way_;
  // Ranks of one kind made the same calls, and wait in the same one of them.
  std::map<Kind, std::size_t> kind_numbers_;
  std::map<Rank, std::size_t> kinds_;
  std::optional<Divergence> best_;
  Score best_score_;
  const Call* edited_ = nullptr;
};

}  // namespace

std::optional<Divergence> find_divergence(const Job& job, const WaitGraph& graph) {
  std::optional<Divergence> divergence = earliest_mismatch(job, graph);
  if (auto other = divergence ? in_wrong_group(*divergence, graph) : std::nullopt) return other;
  if (!divergence) divergence = mismatched_transfer(graph);
  if (divergence) divergence->are_paired = true;
  if (!divergence) divergence = some_left(job, graph);
  return divergence ? divergence : Standoffs{job, graph}.most_telling();
}

}  // namespace ddpdiag
