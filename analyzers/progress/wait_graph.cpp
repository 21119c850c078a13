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

class NeedFinder {
 public:
  explicit NeedFinder(const WaitModel& schedule) : schedule_{schedule} {}

  void add_needs_of(const Member& member, std::vector<WaitEdge>& needs) const {
    const std::size_t before = needs.size();
    for (const Blocked& blocked : member.blocked) {
      const std::optional<WaitEdge> need = need_of_thread(member, blocked);
      if (!need) continue;
      const bool listens = need->kind == WaitKind::store_key ||
                           (need->call != nullptr && need->call->op.kind == OpKind::recv);
      if (!holds_up_rank(member, blocked, listens)) continue;
      needs.push_back(*need);
      if (blocked.wait.entering) add_other_peers(needs);
    }
    // A rank that ended well had no need of what it left unfinished.
    const bool threads_unknown = member.is_imported() || (member.is_gone() && member.ended_badly());
    if (needs.size() > before || !threads_unknown) return;
    if (auto need = first_held_call(member)) {
      needs.push_back(*need);
    } else if (const Pending* stuck = first_unfinished(member)) {
      needs.push_back(need_of_call(member, *stuck));
    }
  }

  // Of those that no thread was seen to wait for.
  [[nodiscard]] std::optional<WaitEdge> first_held_call(const Member& member) const {
    const auto is_awaited = [&](std::uint64_t order) {
      return std::ranges::any_of(member.blocked, [&](const Blocked& blocked) {
        return std::ranges::count(blocked.wait.calls, order) > 0;
      });
    };
    for (const auto& [order, pending] : schedule_.pending_of(member)) {
      if (is_held(*pending.batch) && !is_awaited(order))
        return need_of_call(member, first_obstacle(pending));
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool is_held(const WaitModel::Batch& batch) const {
    return !schedule_.is_under_way(batch.finishes);
  }

  // A host that launches a batch waits for every peer that it has yet to connect to.
  void add_other_peers(std::vector<WaitEdge>& needs) const {
    constexpr std::size_t max_peers = 16;
    const WaitEdge first = needs.back();
    RankSet awaited = first.awaited;
    for (const std::uint64_t order : first.blocked->wait.calls) {
      const auto found = schedule_.pending_of(*first.member).find(order);
      if (found == schedule_.pending_of(*first.member).end() || awaited.size() >= max_peers)
        continue;
      const RankSet& absent = found->second.meeting->absent;
      if (absent.without(awaited).empty()) continue;
      awaited.insert(absent);
      needs.emplace_back(need_of_call(*first.member, found->second)).blocked = first.blocked;
    }
  }

  // On a GPU a call may only have gone unobserved. That it failed, or is in a dump, says more.
  [[nodiscard]] const Pending* first_unfinished(const Member& member) const {
    for (const auto& [order, pending] : schedule_.pending_of(member)) {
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
    const Pending* call = schedule_.first_held(*batch, &WaitModel::is_under_way);
    return call != nullptr ? *call : *batch->calls.front();
  }

  [[nodiscard]] WaitEdge need_of_call(const Member& member, const Pending& pending) const {
    WaitEdge need{&member, WaitKind::calls, pending.group, pending.end, pending.call};
    need.mismatch = pending.meeting->mismatch;
    // Members whose own stream has not got there yet are awaited too.
    const WaitModel::Meeting& meeting = *pending.meeting;
    need.awaited =
        (meeting.absent.empty() ? meeting.delayed : meeting.absent).without({member.rank});
    return need;
  }

  [[nodiscard]] std::optional<WaitEdge> need_of_thread(const Member& member,
                                                       const Blocked& blocked) const {
    const auto& all = schedule_.pending_of(member);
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
    WaitEdge need{&member, blocked.wait.kind};
    if (awaited != nullptr) {
      need = need_of_call(member, first_obstacle(*awaited));
    } else if (need.kind == WaitKind::calls || need.kind == WaitKind::device) {
      return std::nullopt;
    } else if (need.kind == WaitKind::create || need.kind == WaitKind::close) {
      WaitModel::GroupWait wait = schedule_.group_wait(member, blocked.wait);
      need.group = wait.group;
      need.end = wait.end;
      need.awaited = std::move(wait.awaited);
    }
    need.blocked = &blocked;
    return need;
  }

  const WaitModel& schedule_;
};

RankSet ranks_with_needs(const std::vector<WaitEdge>& needs) {
  std::vector<Rank> ranks;
  ranks.reserve(needs.size());
  for (const WaitEdge& need : needs) ranks.push_back(need.member->rank);
  return RankSet{std::move(ranks)};
}

RankSet all_awaited(const std::vector<WaitEdge>& needs) {
  std::vector<Rank> ranks;
  std::unordered_set<const void*> added;
  for (const WaitEdge& need : needs) {
    if (added.insert(need.awaited.identity()).second)
      ranks.insert(ranks.end(), need.awaited.begin(), need.awaited.end());
  }
  return RankSet{std::move(ranks)};
}

// The store does not say who should set a key or connect: any rank that is not itself waiting.
// Nor does a group without a list, which awaits such ranks if it has room for all of them.
void fill_store_needs(const Job& job, std::vector<WaitEdge>& needs) {
  const auto on_store = [](const WaitEdge& need) {
    return need.kind == WaitKind::store_key || need.kind == WaitKind::store_connect;
  };
  const auto places_left = [](const WaitEdge& need) -> std::size_t {
    const bool gathers = need.kind == WaitKind::create && need.group != nullptr &&
                         need.awaited.empty() && need.end->communicator->members.empty();
    return gathers ? std::max<std::ptrdiff_t>(need.group->size - std::ssize(need.group->members), 0)
                   : 0;
  };
  if (std::ranges::none_of(needs, on_store) && std::ranges::none_of(needs, places_left)) return;
  RankSet others = job.ranks().without(ranks_with_needs(needs));
  others.insert(job.unseen_ranks());
  for (WaitEdge& need : needs) {
    if (on_store(need) || (places_left(need) > 0 && others.size() <= places_left(need)))
      need.awaited = others;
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

std::optional<Proof> sound_proof(const Job& job, const WaitModel& schedule,
                                 const std::vector<WaitEdge>& needs) {
  auto proof = job.is_assumed ? std::nullopt : prove_deadlock(job, schedule, needs);
  if (proof && rests_on_lost_calls(*proof, job)) proof.reset();
  return proof;
}

void sort_by_rank(std::vector<WaitEdge>& needs) {
  std::ranges::stable_sort(needs, {}, [](const WaitEdge& need) { return need.member->rank; });
}

// A thread that waits for a GPU spins, and does so where no hook is when a library launches for it.
bool may_spin_behind(const WaitEdge& need) {
  const Thread* thread = leading_thread(*need.member);
  return need.call->launch.ticket != 0 && thread != nullptr && !is_asleep(*thread);
}

// A collective that a member has not joined is a wait, whatever its caller does meanwhile. A
// receive may have been posted only to listen, so it counts only while nothing else explains its
// rank.
void add_unseen_waits(const Job& job, const NeedFinder& finder, std::vector<WaitEdge>& needs) {
  const RankSet waiting = ranks_with_needs(needs);
  const RankSet awaited = all_awaited(needs);
  for (const Member& member : job.members) {
    if (waiting.contains(member.rank) || member.is_imported() || member.is_stopped()) continue;
    const std::optional<WaitEdge> need = finder.first_held_call(member);
    if (!need || has_left(member)) continue;
    if (need->mismatch || !is_transfer(need->call->op.kind) || may_spin_behind(*need) ||
        (!awaited.contains(member.rank) && !is_getting_on(member)))
      needs.push_back(*need);
  }
  sort_by_rank(needs);
}

// Such a wait is too weak to close a cycle in which its rank may as well be what the others wait
// for.
RankSet cycle_without_weak_waits(std::vector<WaitEdge>& needs) {
  constexpr int max_rounds = 8;
  for (int round = 0; round < max_rounds; ++round) {
    RankSet cycle = closed_cycle(needs);
    const auto is_in_cycle = [&](const WaitEdge& need) {
      return cycle.contains(need.member->rank);
    };
    const bool some_are_seen = std::ranges::any_of(
        needs, [&](const WaitEdge& need) { return need.blocked != nullptr && is_in_cycle(need); });
    const auto is_weak = [&](const WaitEdge& need) {
      const Member& member = *need.member;
      if (need.blocked != nullptr || member.is_imported() || member.is_gone() || !is_in_cycle(need))
        return false;
      return !need.mismatch && !may_spin_behind(need) &&
             (some_are_seen || is_transfer(need.call->op.kind));
    };
    if (std::erase_if(needs, is_weak) == 0) return cycle;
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

const WaitEdge* WaitGraph::need_of(Rank rank) const {
  const auto found = std::ranges::lower_bound(
      needs, rank, {}, [](const WaitEdge& need) { return need.member->rank; });
  return found != needs.end() && found->member->rank == rank ? &*found : nullptr;
}

WaitGraph build_wait_graph(const Job& job) {
  const WaitModel schedule{job};
  const NeedFinder finder{schedule};
  WaitGraph graph;
  for (const Member& member : job.members) finder.add_needs_of(member, graph.needs);
  graph.proof = sound_proof(job, schedule, graph.needs);
  fill_store_needs(job, graph.needs);
  add_unseen_waits(job, finder, graph.needs);
  graph.cycle = cycle_without_weak_waits(graph.needs);
  graph.waiting = ranks_with_needs(graph.needs);

  // A rank that is stopped, closing down, or waiting for a key that nobody will set ends a chain.
  std::vector<Rank> passing_on;
  for (const WaitEdge& need : graph.needs) {
    const bool ends_chain = need.member->is_stopped() || need.kind == WaitKind::close ||
                            (need.kind == WaitKind::store_key && need.awaited.empty());
    if (!ends_chain) passing_on.push_back(need.member->rank);
  }
  graph.roots = all_awaited(graph.needs).without(RankSet{std::move(passing_on)});
  return graph;
}

WaitGraph cut_down(const Job& job, const WaitGraph& graph, const RankSet& part,
                   const RankSet& end) {
  WaitGraph cut{.roots = end.without(end.without(graph.roots)), .part = part};
  // A rank that only waits for the end may also wait for another part, and owe its proof to that.
  std::vector<WaitEdge> own;
  for (const WaitEdge& need : graph.needs) {
    if (!part.contains(need.member->rank)) continue;
    cut.needs.push_back(need);
    if (graph.proof && end.contains(need.member->rank)) own.push_back(need);
  }
  if (graph.proof) cut.proof = sound_proof(job, WaitModel{job}, own);
  cut.cycle = cycle_without_weak_waits(cut.needs);
  cut.waiting = ranks_with_needs(cut.needs);
  return cut;
}

}  // namespace ddpdiag
