#include "analyzers/progress/prove.h"

#include <algorithm>
#include <set>

#include "analyzers/job/alignment.h"
#include "analyzers/progress/thread_states.h"

namespace ddpdiag {
namespace {

class Prover {
 public:
  Prover(const Job& job, const WaitModel& model) : job_{job}, model_{model} {}

  std::optional<Proof> prove(const Member& member, const Blocked* thread, bool whole_rank) && {
    if (thread != nullptr) claim_thread(member, *thread);
    if (whole_rank) claim_rank(member);
    // A chain of waits may be as long as the world, so claims are queued.
    for (std::size_t next = 0; next < claimed_calls_.size() || !open_ranks_.empty();) {
      if (next < claimed_calls_.size()) {
        is_complete_ &= justify_call(*claimed_calls_[next++]);
      } else {
        justify_rank(*open_ranks_.extract(open_ranks_.begin()).value());
      }
    }
    proof_.ranks = RankSet{std::vector<Rank>{ranks_.begin(), ranks_.end()}};
    return is_complete_ ? std::optional{std::move(proof_)} : std::nullopt;
  }

 private:
  using Batch = WaitModel::Batch;
  using Pending = WaitModel::Pending;
  using Reason = StuckCall::Reason;

  [[nodiscard]] const Batch* stuck_before(const Batch& batch) const {
    const auto found = std::ranges::find_if(
        batch.earlier, [&](const Batch* one) { return !model_.can_happen(one->finishes); });
    return found == batch.earlier.end() ? nullptr : *found;
  }

  // The batch never finishes. Claims the first call that holds it, and returns that call's order.
  std::uint64_t claim_first_obstacle(const Batch* batch) {
    while (const Batch* earlier = stuck_before(*batch)) batch = earlier;
    const Pending* pending = model_.first_held(*batch, &WaitModel::can_happen);
    is_complete_ &= pending != nullptr;
    if (pending == nullptr) return 0;
    if (calls_.insert(pending).second) claimed_calls_.push_back(pending);
    return pending->call->order;
  }

  bool claim_rank(const Member& member) {
    if (model_.can_move(member)) return false;
    if (ranks_.insert(member.rank).second) open_ranks_.insert(&member);
    return true;
  }

  void claim_thread(const Member& member, const Blocked& blocked) {
    if (!threads_.insert(&blocked).second) return;
    StuckThread& claim = proof_.threads.emplace_back(
        StuckThread{member.rank, blocked.thread->tid, ThreadState::in_call, blocked.wait.since});
    const auto& pending = model_.pending_of(member);
    for (const std::uint64_t order : blocked.must_finish) {
      const auto found = pending.find(order);
      if (found == pending.end() || model_.can_happen(found->second.batch->finishes)) continue;
      claim.call = claim_first_obstacle(found->second.batch);
      return;
    }
    for (const Rank rank : model_.group_wait(member, blocked.wait).awaited) {
      const Member* other = job_.member(rank);
      if (other == nullptr || !claim_rank(*other)) continue;
      claim.creation_awaits = rank;
      return;
    }
    is_complete_ = false;
  }

  void justify_rank(const Member& member) {
    if (member.is_gone() || member.process->ending) return;
    if (member.is_imported()) {
      for (const auto& [order, pending] : model_.pending_of(member)) {
        if (model_.can_happen(pending.batch->finishes)) continue;
        claim_first_obstacle(pending.batch);
        return;
      }
    }
    for (const ThreadStatus& status : thread_states(member)) {
      if (status.state == ThreadState::in_call) {
        claim_thread(member, *status.blocked);
      } else {
        proof_.threads.push_back({member.rank, status.thread->tid, status.state});
      }
    }
  }

  static std::optional<StuckCall> by_mismatch(const Pending& own) {
    const Group& group = *own.group;
    if (is_transfer(own.call->op.kind)) {
      const Partner partner = partner_of(group, *own.end, *own.call);
      if (partner.call == nullptr) return std::nullopt;
      return StuckCall{
          .reason = Reason::mismatch, .peer = partner.rank, .peer_call = partner.call->order};
    }
    for (const GroupEndpoint& end : group.ends) {
      const Call* other = end.collective(own.call->seq);
      if (other != nullptr && hang_together(group, own.call->op, other->op))
        return StuckCall{.reason = Reason::mismatch, .peer = end.rank(), .peer_call = other->order};
    }
    return std::nullopt;
  }

  std::optional<StuckCall> by_absence(const Pending& own) {
    for (const Rank rank : own.meeting->absent) {
      const Member* member = job_.member(rank);
      const GroupEndpoint* end = own.group->end_of(rank);
      const auto inside = std::ranges::find(own.meeting->present, end, &Pending::end);
      if (inside != own.meeting->present.end()) {
        if (member->is_gone())
          return StuckCall{
              .reason = Reason::died, .peer = rank, .peer_call = (*inside)->call->order};
      } else if (end != nullptr && end->communicator->state == CommunicatorState::closed) {
        return StuckCall{.reason = Reason::closed, .peer = rank};
      } else if (member != nullptr && claim_rank(*member)) {
        return StuckCall{.reason = Reason::absent, .peer = rank};
      }
    }
    return std::nullopt;
  }

  std::optional<StuckCall> by_stream_order(const Pending& own) {
    for (const Pending* other : own.meeting->present) {
      if (const Batch* earlier = stuck_before(*other->batch)) {
        return StuckCall{.reason = Reason::held_back,
                         .peer = other->end->rank(),
                         .peer_call = other->call->order,
                         .behind = claim_first_obstacle(earlier)};
      }
    }
    return std::nullopt;
  }

  bool justify_call(const Pending& own) {
    std::optional<StuckCall> claim = own.meeting->mismatch ? by_mismatch(own) : std::nullopt;
    if (!claim) claim = by_absence(own);
    if (!claim) claim = by_stream_order(own);
    if (!claim) return false;
    claim->rank = own.end->rank();
    claim->call = own.call->order;
    proof_.calls.push_back(*claim);
    return true;
  }

  const Job& job_;
  const WaitModel& model_;
  Proof proof_;
  bool is_complete_ = true;
  std::set<Rank> ranks_;
  std::set<const Blocked*> threads_;
  std::set<const Pending*> calls_;
  std::vector<const Pending*> claimed_calls_;
  std::set<const Member*> open_ranks_;  // Claimed, and yet to be justified.
};

// The main thread, or the one that trains: whatever other threads do, the rank gets no further.
bool carries_program(const WaitEdge& edge) {
  return edge.blocked->thread->tid == edge.member->process->pid ||
         (edge.call != nullptr && edge.call->model != 0);
}

}  // namespace

std::optional<Proof> prove_deadlock(const Job& job, const WaitModel& model,
                                    const std::vector<WaitEdge>& edges) {
  constexpr int max_attempts = 16;
  int attempts = 0;
  for (const WaitEdge& edge : edges) {
    const Member& member = *edge.member;
    if (member.is_gone()) continue;
    const bool rank_is_stuck = !model.can_move(member);
    const bool thread_is_stuck = edge.blocked != nullptr && !model.can_end(*edge.blocked);
    const bool suffices = thread_is_stuck && carries_program(edge);
    if (!suffices && !(rank_is_stuck && (thread_is_stuck || member.is_imported()))) continue;
    if (auto proof = Prover{job, model}.prove(member, edge.blocked, !suffices)) return proof;
    if (++attempts == max_attempts) break;
  }
  return std::nullopt;
}

}  // namespace ddpdiag
