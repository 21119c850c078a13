#include "analyzers/progress/proof_check.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/job/job.h"
#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/cpython.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/pytorch.h"
#include "analyzers/libraries/service_threads.h"

namespace ddpdiag {
namespace {

// Whether `later` cannot finish before `first` has: by its launch, its stream, or a stream that it
// waits for.
bool is_queued_behind(const Trace& trace, const Call& later, const Call& first) {
  if (&later == &first) return true;
  std::multimap<std::uint32_t, const Call*, std::greater<>> by_ticket;
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (const Call& call : *calls) {
        if (call.launch.ticket != 0 && call.state != CallState::finished)
          by_ticket.emplace(call.launch.ticket, &call);
      }
    }
  }
  std::set<std::uint32_t> tickets{later.launch.ticket};
  std::set<std::uint8_t> streams;
  for (const auto& [ticket, call] : by_ticket) {
    if (!tickets.contains(ticket) && !streams.contains(call->launch.stream)) continue;
    if (call == &first) return true;
    tickets.insert(call->launch.after);
    streams.insert(call->launch.stream);
  }
  return false;
}

bool are_halves(const PlacedCall& own, const Call& other) {
  return other.op.kind != own.call->op.kind && other.tag == own.call->tag &&
         (other.op.peer < 0 || other.op.peer == own.end->communicator->group_rank);
}

bool pair_up(const PlacedCall& own, const PlacedCall& other) {
  if (own.group != other.group) return false;
  if (!is_transfer(own.call->op.kind)) return own.call->seq == other.call->seq;
  return own.group->rank_at(own.call->op.peer) == other.end->rank() && are_halves(own, *other.call);
}

bool arguments_differ(const Operation& one, const Operation& other) {
  const auto differ = [](auto a, auto b) {
    return a != b && a >= decltype(a){} && b >= decltype(b){};
  };
  if (differ(one.count, other.count) || differ(one.type, other.type)) return true;
  return !is_transfer(one.kind) && (one.kind != other.kind || differ(one.peer, other.peer));
}

bool is_being_made(const PlacedCall& placed) {
  return std::ranges::any_of(placed.end->member->blocked, [&](const Blocked& blocked) {
    return blocked.wait.entering && std::ranges::count(blocked.wait.calls, placed.call->order) > 0;
  });
}

bool lacks_communicator(const Group& group, Rank peer) {
  const GroupEndpoint* end = group.end_of(peer);
  if (end == nullptr) return group.members.contains(peer);
  const auto& transfers = end->communicator->transfers;
  return end->communicator->collective_count == 0 &&
         std::ranges::count(transfers, CallRoute::pair, &Call::route) == std::ssize(transfers);
}

bool has_yet_to_join(const PlacedCall& own, Rank peer) {
  const Call& call = *own.call;
  if (call.route == CallRoute::new_group && lacks_communicator(*own.group, peer)) return true;
  const bool is_needed = is_transfer(call.op.kind) ? own.group->rank_at(call.op.peer) == peer
                                                   : own.group->members.contains(peer);
  const GroupEndpoint* end = own.group->end_of(peer);
  if (!is_needed || end == nullptr) return is_needed;
  const Communicator& theirs = *end->communicator;
  if (!is_transfer(call.op.kind)) return theirs.collective_count < call.seq;
  return std::ranges::none_of(theirs.transfers, [&](const Call& other) {
    const bool are_counted = call.seq != 0 && other.seq != 0;
    return are_halves(own, other) &&
           (are_counted ? other.seq >= call.seq : other.state != CallState::finished);
  });
}

class ProofChecker {
 public:
  ProofChecker(const Proof& proof, const Job& job) : proof_{proof}, job_{job} {
    for (const StuckCall& claim : proof.calls) calls_.emplace(claim.rank, claim.call);
    for (const StuckThread& claim : proof.threads) threads_[{claim.rank, claim.tid}] = claim.state;
  }

  [[nodiscard]] bool all_hold() const {
    return !proof_.threads.empty() && proof_.threads.front().state == ThreadState::in_call &&
           std::ranges::all_of(proof_.calls, [&](const auto& one) { return holds(one); }) &&
           std::ranges::all_of(proof_.threads, [&](const auto& one) { return holds(one); }) &&
           std::ranges::all_of(proof_.ranks, [&](Rank rank) { return is_stuck(rank); });
  }

 private:
  // `later` waits for a call that the proof claims to be stuck, or is that call.
  [[nodiscard]] bool is_held(Rank rank, std::uint64_t later, std::uint64_t stuck) const {
    const auto waiting = job_.call(rank, later);
    const auto first = job_.call(rank, stuck);
    if (!waiting || !first || may_time_out(*waiting->end, *waiting->call) ||
        !calls_.contains({rank, stuck}))
      return false;
    const Trace& trace = job_.member(rank)->trace();
    const bool in_one_batch =
        is_being_made(*waiting) && is_being_made(*first) &&
        trace.start_of(*waiting->call).thread == trace.start_of(*first->call).thread;
    return in_one_batch || is_queued_behind(trace, *waiting->call, *first->call);
  }

  [[nodiscard]] bool holds(const StuckCall& claim) const {
    const auto own = job_.call(claim.rank, claim.call);
    if (!own || own->call->state == CallState::finished || may_time_out(*own->end, *own->call))
      return false;
    if (may_finish_alone(*own->end->communicator, *own->call) && !is_being_made(*own)) return false;
    const auto other = job_.call(claim.peer, claim.peer_call);
    const bool is_paired = other && pair_up(*own, *other);
    const GroupEndpoint* end = own->group->end_of(claim.peer);
    switch (claim.reason) {
      case StuckCall::Reason::absent:
        return has_yet_to_join(*own, claim.peer) && proof_.ranks.contains(claim.peer);
      case StuckCall::Reason::closed:
        return has_yet_to_join(*own, claim.peer) && end != nullptr &&
               end->communicator->state == CommunicatorState::closed;
      case StuckCall::Reason::died:
        return is_paired && other->call->state != CallState::finished &&
               other->end->member->is_gone();
      case StuckCall::Reason::mismatch:
        return is_paired && (arguments_differ(own->call->op, other->call->op) ||
                             routes_differ(*own->call, *other->call));
      case StuckCall::Reason::held_back: {
        const auto first = job_.call(claim.peer, claim.behind);
        return is_paired && first && first->call->launch.ticket < other->call->launch.ticket &&
               is_held(claim.peer, claim.peer_call, claim.behind);
      }
    }
    return false;
  }

  [[nodiscard]] bool awaits_creation(const Member& member, const Wait& wait, Rank peer) const {
    const auto& all = member.trace().communicators;
    if (wait.kind != WaitKind::create || wait.communicator < 0 ||
        wait.communicator >= std::ssize(all))
      return false;
    return proof_.ranks.contains(peer) && std::ranges::any_of(job_.groups, [&](const Group& group) {
             const GroupEndpoint* own = group.end_of(member.rank);
             const GroupEndpoint* theirs = group.end_of(peer);
             return own != nullptr && own->communicator == &all[wait.communicator] &&
                    group.members.contains(peer) &&
                    (theirs == nullptr || theirs->member->is_gone());
           });
  }

  [[nodiscard]] bool is_in_call(const Member& member, const Thread& thread,
                                const StuckThread& claim) const {
    const auto blocked = std::ranges::find(member.blocked, &thread, &Blocked::thread);
    if (blocked == member.blocked.end() || blocked->doubt != Doubt::none ||
        blocked->wait.since != claim.since)
      return false;
    if (claim.call == 0) return awaits_creation(member, blocked->wait, claim.creation_awaits);
    return std::ranges::any_of(blocked->must_finish, [&](std::uint64_t awaited) {
      return is_held(claim.rank, awaited, claim.call);
    });
  }

  [[nodiscard]] bool is_joining(const Member& member, const Thread& thread) const {
    const bool in_backward = is_in_backward(thread);
    if (thread.tid == member.process->pid && !in_backward && program_signal(*member.process))
      return false;
    return waits_for_own_process(thread) &&
           std::ranges::any_of(member.process->threads, [&](const Thread& other) {
             const auto state = threads_.find({member.rank, other.tid});
             return (in_backward ? is_autograd(other) : other.tid == thread.joins) &&
                    state != threads_.end() && state->second != ThreadState::service;
           });
  }

  [[nodiscard]] bool holds(const StuckThread& claim) const {
    const Member* member = job_.member(claim.rank);
    if (member == nullptr || member->is_gone()) return false;
    const Process& process = *member->process;
    const auto thread = std::ranges::find(process.threads, claim.tid, &Thread::tid);
    // A service may end, and none of the claims rests on its being there.
    if (thread == process.threads.end()) return claim.state == ThreadState::service;
    if (claim.tid == process.pid && timer_signal(process)) return false;
    if (claim.state == ThreadState::in_call) return is_in_call(*member, *thread, claim);
    if (claim.state == ThreadState::joining) return is_joining(*member, *thread);
    return claim.state == ThreadState::service && service_of(*thread, process);
  }

  [[nodiscard]] bool is_stuck(Rank rank) const {
    const Member* member = job_.member(rank);
    if (member == nullptr) return false;
    const Process& process = *member->process;
    if (member->is_gone() || process.ending) return true;
    const bool all_seen = !process.threads.empty() &&
                          std::ssize(process.threads) >= process.thread_count &&
                          (process.python_stacks_read || process.python_version.empty());
    return all_seen && !member->is_stopped() &&
           std::ranges::all_of(process.threads, [&](const Thread& thread) {
             return threads_.contains({rank, thread.tid});
           });
  }

  const Proof& proof_;
  const Job& job_;
  std::set<std::pair<Rank, std::uint64_t>> calls_;
  std::map<std::pair<Rank, int>, ThreadState> threads_;
};

bool has_same_processes(const JobDiagnosis& earlier, const Job& job) {
  return std::ranges::all_of(earlier.ranks, [&](const RankProcess& rank) {
    const Member* member = job.member(rank.rank);
    return member != nullptr && member->process->pid == rank.process->pid &&
           member->host() == rank.snapshot->host;
  });
}

}  // namespace

bool proof_holds(const JobDiagnosis& diagnosis, std::span<const Snapshot> later) {
  if (!diagnosis.proof) return false;
  return std::ranges::any_of(find_jobs(later), [&](const Job& job) {
    return has_same_processes(diagnosis, job) && ProofChecker{*diagnosis.proof, job}.all_hold();
  });
}

}  // namespace ddpdiag
