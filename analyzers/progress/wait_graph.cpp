#include "analyzers/progress/wait_graph.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "analyzers/progress/activity.h"
#include "analyzers/progress/cycles.h"
#include "analyzers/progress/idle_time.h"
#include "analyzers/progress/prove.h"

namespace ddpdiag {
namespace {

using Pending = WaitModel::Pending;

class EdgeFinder {
 public:
  explicit EdgeFinder(const WaitModel& model) : model_{model} {}

  void add_edges_of(const Member& member, std::vector<WaitEdge>& edges) const {
    const std::size_t before = edges.size();
    for (const Blocked& blocked : member.blocked) {
      const std::optional<WaitEdge> edge = edge_of_thread(member, blocked);
      if (!edge) continue;
      const bool listens = edge->kind == WaitKind::store_key ||
                           (edge->call != nullptr && edge->call->op.kind == OpKind::recv);
      if (!holds_up_rank(member, blocked, listens)) continue;
      edges.push_back(*edge);
      if (blocked.wait.entering) add_other_peers(edges);
    }
    // A rank that ended well had no need of what it left unfinished.
    const bool threads_unknown = member.is_imported() || (member.is_gone() && member.ended_badly());
    if (edges.size() > before || !threads_unknown) return;
    if (auto edge = first_held_call(member)) {
      edges.push_back(*edge);
    } else if (const Pending* stuck = first_unfinished(member)) {
      edges.push_back(edge_of_call(member, *stuck));
    }
  }

  // Of those that no thread was seen to wait for.
  [[nodiscard]] std::optional<WaitEdge> first_held_call(const Member& member) const {
    const auto is_awaited = [&](std::uint64_t order) {
      return std::ranges::any_of(member.blocked, [&](const Blocked& blocked) {
        return std::ranges::count(blocked.wait.calls, order) > 0;
      });
    };
    for (const auto& [order, pending] : model_.pending_of(member)) {
      if (is_held(*pending.batch) && !is_awaited(order))
        return edge_of_call(member, first_obstacle(pending));
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool is_held(const WaitModel::Batch& batch) const {
    return !model_.is_under_way(batch.finishes);
  }

  // A host that launches a batch waits for every peer that it has yet to connect to.
  void add_other_peers(std::vector<WaitEdge>& edges) const {
    constexpr std::size_t max_peers = 16;
    const WaitEdge first = edges.back();
    RankSet awaited = first.awaited;
    for (const std::uint64_t order : first.blocked->wait.calls) {
      const auto found = model_.pending_of(*first.member).find(order);
      if (found == model_.pending_of(*first.member).end() || awaited.size() >= max_peers) continue;
      const RankSet& absent = found->second.meeting->absent;
      if (absent.without(awaited).empty()) continue;
      awaited.insert(absent);
      edges.emplace_back(edge_of_call(*first.member, found->second)).blocked = first.blocked;
    }
  }

  // On a GPU a call may only have gone unobserved. That it failed, or is in a dump, says more.
  [[nodiscard]] const Pending* first_unfinished(const Member& member) const {
    for (const auto& [order, pending] : model_.pending_of(member)) {
      if (member.is_imported() || pending.call->state == CallState::failed) return &pending;
    }
    return nullptr;
  }

  // Follows the streams back to the call that holds this one up, or to the oldest unfinished one.
  [[nodiscard]] const Pending& first_obstacle(const Pending& pending) const {
    const bool held = is_held(*pending.batch);
    const WaitModel::Batch* batch = pending.batch;
    for (;;) {
      const auto earlier =
          std::ranges::find_if(batch->earlier, [&](const auto* b) { return !held || is_held(*b); });
      if (earlier == batch->earlier.end()) break;
      batch = *earlier;
    }
    const Pending* call = model_.first_held(*batch, &WaitModel::is_under_way);
    return call != nullptr ? *call : *batch->calls.front();
  }

  [[nodiscard]] WaitEdge edge_of_call(const Member& member, const Pending& pending) const {
    WaitEdge edge{&member, WaitKind::calls, pending.group, pending.end, pending.call};
    edge.mismatch = pending.meeting->mismatch;
    // Members whose own stream has not got there yet are awaited too.
    const WaitModel::Meeting& meeting = *pending.meeting;
    edge.awaited =
        (meeting.absent.empty() ? meeting.delayed : meeting.absent).without({member.rank});
    return edge;
  }

  [[nodiscard]] std::optional<WaitEdge> edge_of_thread(const Member& member,
                                                       const Blocked& blocked) const {
    const auto& all = model_.pending_of(member);
    const Pending* awaited = nullptr;
    for (const std::uint64_t order : blocked.wait.calls) {
      const auto found = all.find(order);
      if (found == all.end()) continue;
      const Pending& pending = found->second;
      const auto priority = [&](const Pending& p) {
        return std::pair{!is_held(*p.batch), p.call->order};
      };
      if (awaited == nullptr || priority(pending) < priority(*awaited)) awaited = &pending;
    }
    WaitEdge edge{&member, blocked.wait.kind};
    if (awaited != nullptr) {
      edge = edge_of_call(member, first_obstacle(*awaited));
    } else if (edge.kind == WaitKind::calls || edge.kind == WaitKind::device) {
      return std::nullopt;
    } else if (edge.kind == WaitKind::create || edge.kind == WaitKind::close) {
      WaitModel::GroupWait wait = model_.group_wait(member, blocked.wait);
      edge.group = wait.group;
      edge.end = wait.end;
      edge.awaited = std::move(wait.awaited);
    }
    edge.blocked = &blocked;
    return edge;
  }

  const WaitModel& model_;
};

RankSet ranks_with_edges(const std::vector<WaitEdge>& edges) {
  std::vector<Rank> ranks;
  ranks.reserve(edges.size());
  for (const WaitEdge& edge : edges) ranks.push_back(edge.member->rank);
  return RankSet{std::move(ranks)};
}

RankSet all_awaited(const std::vector<WaitEdge>& edges) {
  std::vector<Rank> ranks;
  std::unordered_set<const void*> added;
  for (const WaitEdge& edge : edges) {
    if (added.insert(edge.awaited.identity()).second)
      ranks.insert(ranks.end(), edge.awaited.begin(), edge.awaited.end());
  }
  return RankSet{std::move(ranks)};
}

// The store does not say who should set a key or connect: any rank that is not itself waiting.
// Nor does a group without a list, which awaits such ranks if it has room for all of them.
void fill_store_edges(const Job& job, std::vector<WaitEdge>& edges) {
  const auto on_store = [](const WaitEdge& edge) {
    return edge.kind == WaitKind::store_key || edge.kind == WaitKind::store_connect;
  };
  const auto places_left = [](const WaitEdge& edge) -> std::size_t {
    const bool gathers = edge.kind == WaitKind::create && edge.group != nullptr &&
                         edge.awaited.empty() && edge.end->communicator->members.empty();
    return gathers ? std::max<std::ptrdiff_t>(edge.group->size - std::ssize(edge.group->members), 0)
                   : 0;
  };
  if (std::ranges::none_of(edges, on_store) && std::ranges::none_of(edges, places_left)) return;
  RankSet others = job.ranks().without(ranks_with_edges(edges));
  others.insert(job.unseen_ranks());
  for (WaitEdge& edge : edges) {
    if (on_store(edge) || (places_left(edge) > 0 && others.size() <= places_left(edge)))
      edge.awaited = others;
  }
}

// A rank may have made the NCCL call that it seems to lack.
bool rests_on_lost_calls(const Proof& proof, const Job& job) {
  return std::ranges::any_of(proof.calls, [&](const StuckCall& claim) {
    const bool may_lack = std::ranges::any_of(std::array{claim.rank, claim.peer}, [&](Rank rank) {
      return job.member(rank) != nullptr && job.member(rank)->trace().lacks_nccl_calls;
    });
    const auto placed = may_lack ? job.call(claim.rank, claim.call) : std::nullopt;
    return placed && placed->group->backend == "nccl";
  });
}

std::optional<Proof> sound_proof(const Job& job, const WaitModel& model,
                                 const std::vector<WaitEdge>& edges) {
  auto proof = job.is_assumed ? std::nullopt : prove_deadlock(job, model, edges);
  if (proof && rests_on_lost_calls(*proof, job)) proof.reset();
  return proof;
}

void sort_by_rank(std::vector<WaitEdge>& edges) {
  std::ranges::stable_sort(edges, {}, [](const WaitEdge& edge) { return edge.member->rank; });
}

// A thread that waits for a GPU spins, and does so where no hook is when a library launches for it.
bool may_spin_behind(const WaitEdge& edge) {
  const Thread* thread = leading_thread(*edge.member);
  return edge.call->launch.ticket != 0 && thread != nullptr && !is_asleep(*thread);
}

// A collective that a member has not joined is a wait, whatever its caller does meanwhile. A
// receive may have been posted only to listen, so it counts only while nothing else explains its
// rank.
void add_unseen_waits(const Job& job, const EdgeFinder& finder, std::vector<WaitEdge>& edges) {
  const RankSet waiting = ranks_with_edges(edges);
  const RankSet awaited = all_awaited(edges);
  for (const Member& member : job.members) {
    if (waiting.contains(member.rank) || member.is_imported() || member.is_stopped()) continue;
    const std::optional<WaitEdge> edge = finder.first_held_call(member);
    if (!edge || has_left(member)) continue;
    if (edge->mismatch || !is_transfer(edge->call->op.kind) || may_spin_behind(*edge) ||
        (!awaited.contains(member.rank) && !is_getting_on(member)))
      edges.push_back(*edge);
  }
  sort_by_rank(edges);
}

// Such a wait is too weak to close a cycle in which its rank may as well be what the others wait
// for.
RankSet cycle_without_weak_waits(std::vector<WaitEdge>& edges) {
  constexpr int max_rounds = 8;
  for (int round = 0; round < max_rounds; ++round) {
    RankSet cycle = closed_cycle(edges);
    const auto is_in_cycle = [&](const WaitEdge& edge) {
      return cycle.contains(edge.member->rank);
    };
    const bool some_are_seen = std::ranges::any_of(
        edges, [&](const WaitEdge& edge) { return edge.blocked != nullptr && is_in_cycle(edge); });
    const auto is_weak = [&](const WaitEdge& edge) {
      const Member& member = *edge.member;
      if (edge.blocked != nullptr || member.is_imported() || member.is_gone() || !is_in_cycle(edge))
        return false;
      return !edge.mismatch && !may_spin_behind(edge) &&
             (some_are_seen || is_transfer(edge.call->op.kind));
    };
    if (std::erase_if(edges, is_weak) == 0) return cycle;
  }
  return {};
}

}  // namespace

const Stack& WaitEdge::site() const {
  const Trace& trace = member->trace();
  const Stack& recorded = trace.site(call != nullptr ? call->site : blocked->wait.site);
  if (!recorded.empty() || blocked == nullptr) return recorded;
  if (call == nullptr) return blocked->thread->python;
  // NCCL's memory holds no lines, so the line at which the rank waits stands in for its call's.
  return member->nccl_evidence == NcclEvidence::memory ? trace.site(blocked->wait.site) : recorded;
}

const WaitEdge* WaitGraph::edge_of(Rank rank) const {
  const auto found = std::ranges::lower_bound(
      edges, rank, {}, [](const WaitEdge& edge) { return edge.member->rank; });
  return found != edges.end() && found->member->rank == rank ? &*found : nullptr;
}

WaitGraph build_wait_graph(const Job& job) {
  const WaitModel model{job};
  const EdgeFinder finder{model};
  WaitGraph graph;
  for (const Member& member : job.members) finder.add_edges_of(member, graph.edges);
  graph.proof = sound_proof(job, model, graph.edges);
  fill_store_edges(job, graph.edges);
  add_unseen_waits(job, finder, graph.edges);
  graph.cycle = cycle_without_weak_waits(graph.edges);
  graph.waiting = ranks_with_edges(graph.edges);

  // A rank that is stopped, closing down, or waiting for a key that nobody will set ends a chain.
  std::vector<Rank> passing_on;
  for (const WaitEdge& edge : graph.edges) {
    const bool ends_chain = edge.member->is_stopped() || edge.kind == WaitKind::close ||
                            (edge.kind == WaitKind::store_key && edge.awaited.empty());
    if (!ends_chain) passing_on.push_back(edge.member->rank);
  }
  graph.roots = all_awaited(graph.edges).without(RankSet{std::move(passing_on)});
  return graph;
}

WaitGraph cut_down(const Job& job, const WaitGraph& graph, const RankSet& part,
                   const RankSet& end) {
  WaitGraph cut{.roots = end.without(end.without(graph.roots)), .part = part};
  // A rank that only waits for the end may also wait for another part, and owe its proof to that.
  std::vector<WaitEdge> own;
  for (const WaitEdge& edge : graph.edges) {
    if (!part.contains(edge.member->rank)) continue;
    cut.edges.push_back(edge);
    if (graph.proof && end.contains(edge.member->rank)) own.push_back(edge);
  }
  if (graph.proof) cut.proof = sound_proof(job, WaitModel{job}, own);
  cut.cycle = cycle_without_weak_waits(cut.edges);
  cut.waiting = ranks_with_edges(cut.edges);
  return cut;
}

}  // namespace ddpdiag
