#include "analyzers/progress/wait_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analyzers/job/alignment.h"
#include "analyzers/job/timeouts.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/progress/thread_states.h"

namespace ddpdiag {
namespace {

// It will not take part in this group again.
bool is_closed(const GroupEndpoint* end) {
  return end != nullptr && end->communicator->state == CommunicatorState::closed;
}

bool has_begun_communicator(const GroupEndpoint* end) {
  const auto is_on_it = [](const Call& call) { return call.route != CallRoute::pair; };
  return end != nullptr && (end->communicator->collective_count > 0 ||
                            std::ranges::any_of(end->communicator->transfers, is_on_it));
}

}  // namespace

// Another reduction gives a wrong sum, and on NCCL a barrier is a one-element all_reduce. Neither
// hangs.
bool hang_together(const Group& group, Operation one, Operation other) {
  for (Operation* op : {&one, &other}) {
    op->reduction = Reduction::unknown;
    if (op->kind == OpKind::barrier && group.backend == "nccl") {
      *op = {.kind = OpKind::all_reduce, .count = 1};
    }
  }
  return !agree(one, other);
}

WaitModel::WaitModel(const Job& job) : job_{job}, pending_(job.members.size()) {
  never_ = unaided_.any_of();
  unknown_rank_ = unaided_.any_of();
  for (const Member& member : job.members) {
    moves_.push_back(unaided_.any_of());
    is_live_ |= !member.is_gone() && !member.is_imported();
  }
  for (const Group& group : job.groups) {
    for (const GroupEndpoint& end : group.ends) add_pending(group, end);
  }
  for (const Member& member : job.members) hold_unlaunched(member);
  for (auto& calls : pending_) order_streams(calls);
  for (const Group& group : job.groups) meet(group);
  // A damaged trace may hold a call that fits no position. It meets nobody.
  for (auto& calls : pending_) {
    for (auto& [order, pending] : calls) {
      if (pending.meeting == nullptr) join(new_meeting(), *pending.end, *pending.call);
    }
  }

  // From here the two solutions differ: only in the second do ranks move and calls time out.
  aided_ = unaided_;
  for (const Member& member : job.members) hold_behind_loading(member);
  unaided_.start();
  note_delays();
  std::vector<Node> given{unknown_rank_};
  for (const Member& member : job.members) add_ways_to_move(member, given);
  aided_.start();
  for (const Node node : given) aided_.grant(node);
}

void WaitModel::add_ways_to_move(const Member& member, std::vector<Node>& given) {
  if (member.is_gone()) return;
  const Node moves = moves_[index_of(member)];
  if (member.is_imported()) {
    const Node finishes_all = aided_.all_of();
    for (const auto& [order, pending] : pending_of(member))
      aided_.need(finishes_all, pending.batch->finishes);
    return aided_.need(moves, finishes_all);
  }
  const std::vector<ThreadStatus> threads = thread_states(member);
  if (can_act(member, threads)) given.push_back(moves);
  for (const ThreadStatus& status : threads) {
    if (status.state == ThreadState::in_call) add_thread(member, *status.blocked);
  }
  for (const auto& [order, pending] : pending_of(member)) {
    if (may_time_out(*pending.end, *pending.call)) given.push_back(pending.batch->finishes);
    if (!pending.is_entering && may_finish_alone(*pending.end->communicator, *pending.call))
      aided_.need(pending.finishes, pending.batch->starts);
    // Gloo's own threads run a collective's callbacks, which may make further calls.
    const bool calls_back = pending.group->backend == "gloo" && !is_transfer(pending.call->op.kind);
    if (calls_back && !member.process->ending) aided_.need(moves, pending.batch->finishes);
  }
}

void WaitModel::add_pending(const Group& group, const GroupEndpoint& end) {
  if (std::ranges::any_of(end.member->blocked,
                          [](const Blocked& one) { return one.wait.communicator >= 0; }))
    ends_[end.communicator] = {&group, &end};
  for (const auto* calls : {&end.communicator->collectives, &end.communicator->transfers}) {
    const auto [entry, is_new] = unfinished_.try_emplace(calls->identity());
    for (std::size_t index = 0; is_new && index < calls->size(); ++index) {
      if ((*calls)[index].state != CallState::finished) entry->second.push_back(&(*calls)[index]);
    }
    for (const Call* call : entry->second) {
      pending_[index_of(*end.member)].try_emplace(call->order, Pending{&group, &end, call});
    }
  }
}

void WaitModel::note_delays() {
  for (Meeting& meeting : meetings_) {
    for (const Pending* one : meeting.present) {
      if (!is_under_way(one->batch->starts)) meeting.delayed.insert(one->end->rank());
    }
  }
}

// The calls of an NCCL group are launched together, once the host has connected to all their peers.
void WaitModel::hold_unlaunched(const Member& member) {
  auto& calls = pending_[index_of(member)];
  for (const Blocked& blocked : member.blocked) {
    Batch* batch = nullptr;
    for (const std::uint64_t order : blocked.wait.calls) {
      const auto found = calls.find(order);
      if (found == calls.end() || !blocked.wait.entering) continue;
      Pending& pending = found->second;
      if (pending.group->backend != "nccl" || pending.call->launch.ticket != 0) continue;
      if (batch == nullptr) batch = new_batch();
      pending.batch = batch;
      pending.is_entering = true;
    }
  }
}

// A call whose thread waits for the whole device is launched only after all earlier ones have
// finished. That is no certainty, so it is no part of a proof.
void WaitModel::hold_behind_loading(const Member& member) {
  for (const Blocked& blocked : member.blocked) {
    if (blocked.doubt != Doubt::loading || !blocked.wait.entering) continue;
    const auto& calls = pending_of(member);
    const auto own = calls.find(blocked.wait.calls.empty() ? 0 : blocked.wait.calls.front());
    if (own == calls.end() || !own->second.is_entering) continue;
    for (const auto& [order, pending] : calls) {
      if (pending.call->launch.ticket != 0)
        unaided_.need(own->second.batch->starts, pending.batch->finishes);
    }
  }
}

WaitModel::Batch* WaitModel::new_batch() {
  Batch& batch = batches_.emplace_back(Batch{unaided_.all_of(), unaided_.all_of()});
  unaided_.need(batch.finishes, batch.starts);
  return &batch;
}

void WaitModel::order_streams(std::map<std::uint64_t, Pending>& calls) {
  std::map<std::uint32_t, Batch*> by_ticket;
  for (auto& [order, pending] : calls) {
    const std::uint32_t ticket = pending.call->launch.ticket;
    if (ticket != 0) pending.batch = by_ticket[ticket];
    if (pending.batch == nullptr) pending.batch = new_batch();
    if (ticket != 0) by_ticket[ticket] = pending.batch;
    pending.batch->calls.push_back(&pending);
  }
  std::map<std::uint8_t, const Batch*> last_on_stream;
  for (const auto& [ticket, batch] : by_ticket) {
    const Launch& launch = batch->calls.front()->call->launch;
    if (const Batch* last = std::exchange(last_on_stream[launch.stream], batch))
      batch->earlier.push_back(last);
    const auto needed = by_ticket.find(launch.after);
    if (needed != by_ticket.end() && launch.after < ticket)
      batch->earlier.push_back(needed->second);
    for (const Batch* earlier : batch->earlier) unaided_.need(batch->starts, earlier->finishes);
  }
}

void WaitModel::meet(const Group& group) {
  std::set<std::uint64_t> positions;
  for (const GroupEndpoint& end : group.ends) {
    for (auto& [order, pending] : pending_[index_of(*end.member)]) {
      if (pending.end != &end) continue;
      if (is_transfer(pending.call->op.kind)) {
        meet_transfer(pending);
        if (pending.is_entering && pending.call->route == CallRoute::new_group) {
          for (const Rank rank : group.members) {
            if (!has_begun_communicator(group.end_of(rank))) await_connection(pending, rank);
          }
        }
      } else {
        positions.insert(pending.call->seq);
      }
    }
  }
  for (const std::uint64_t seq : positions) meet_collective(group, seq);
}

WaitModel::Meeting& WaitModel::new_meeting() {
  return meetings_.emplace_back(Meeting{unaided_.all_of()});
}

WaitModel::Pending* WaitModel::find(const Member& member, const Call& call) {
  auto& calls = pending_[index_of(member)];
  const auto found = calls.find(call.order);
  return found != calls.end() && found->second.call == &call ? &found->second : nullptr;
}

void WaitModel::meet_collective(const Group& group, std::uint64_t seq) {
  Meeting& meeting = new_meeting();
  const Call* first = nullptr;
  for (const Rank rank : group.members) {
    const GroupEndpoint* end = group.end_of(rank);
    if (end == nullptr || end->communicator->collective_count < seq) {
      await(meeting, group, rank);
    } else if (const Call* call = end->collective(seq)) {
      if (first == nullptr) first = call;
      meeting.mismatch |= hang_together(group, first->op, call->op);
      join(meeting, *end, *call);
    }
  }
  if (std::ssize(group.members) < group.size) unaided_.need(meeting.finishes, unknown_rank_);
  if (meeting.mismatch) unaided_.need(meeting.finishes, never_);
}

void WaitModel::meet_transfer(Pending& pending) {
  if (pending.meeting != nullptr) return;
  const Group& group = *pending.group;
  Meeting& meeting = new_meeting();
  join(meeting, *pending.end, *pending.call);
  const Partner partner = partner_of(group, *pending.end, *pending.call);
  if (partner.call != nullptr) {
    meeting.mismatch = transfer_mismatch(group, *pending.call, *partner.call);
    if (meeting.mismatch) unaided_.need(meeting.finishes, never_);
    join(meeting, *partner.end, *partner.call);
  } else if (partner.was_made == false) {
    if (pending.is_entering && connects_first(*pending.call))
      return await_connection(pending, partner.rank);
    await(meeting, group, partner.rank);
  } else if (!partner.was_made) {
    // Nothing is proven.
    meeting.absent = partner.candidates;
    unaided_.need(meeting.finishes, unknown_rank_);
  }
}

void WaitModel::join(Meeting& meeting, const GroupEndpoint& end, const Call& call) {
  Pending* pending = find(*end.member, call);
  if (pending == nullptr) return;
  if (pending->meeting == nullptr) {
    pending->meeting = &meeting;
    pending->finishes = unaided_.any_of();
    unaided_.need(pending->finishes, meeting.finishes);
    unaided_.need(pending->batch->finishes, pending->finishes);
  }
  meeting.present.push_back(pending);
  unaided_.need(meeting.finishes, pending->batch->starts);
  // A rank that died or was stopped inside the call does not do its part.
  const bool died =
      end.member->is_gone() && end.member->ended_badly() && call.state == CallState::pending;
  if (is_live_ && (died || end.member->is_stopped())) {
    meeting.absent.insert(end.rank());
    unaided_.need(meeting.finishes, moves_[index_of(*end.member)]);
  }
}

WaitModel::Node WaitModel::await(Meeting& meeting, const Group& group, Rank rank) {
  meeting.absent.insert(rank);
  const Member* member = job_.member(rank);
  const bool is_unknown = member == nullptr || group.unrecorded.contains(rank);
  Node joins = is_unknown ? unknown_rank_ : moves_[index_of(*member)];
  if (is_closed(group.end_of(rank))) joins = never_;
  unaided_.need(meeting.finishes, joins);
  return joins;
}

void WaitModel::await_connection(const Pending& pending, Rank rank) {
  unaided_.need(pending.batch->starts, await(*pending.meeting, *pending.group, rank));
}

void WaitModel::add_thread(const Member& member, const Blocked& blocked) {
  const Node ends = threads_[&blocked] = aided_.all_of();
  if (!member.process->ending) aided_.need(moves_[index_of(member)], ends);
  for (const std::uint64_t order : blocked.must_finish) {
    const auto found = pending_of(member).find(order);
    if (found != pending_of(member).end()) aided_.need(ends, found->second.batch->finishes);
  }
  if (blocked.wait.kind != WaitKind::create) return;
  const GroupWait wait = group_wait(member, blocked.wait);
  const auto [creation, is_new] = creations_.try_emplace(wait.group);
  if (is_new) {
    creation->second = aided_.all_of();
    for (const Rank rank : wait.awaited) {
      const Member* other = job_.member(rank);
      if (other != nullptr && !wait.group->unrecorded.contains(rank))
        aided_.need(creation->second, moves_[index_of(*other)]);
    }
  }
  aided_.need(ends, creation->second);
}

WaitModel::GroupWait WaitModel::group_wait(const Member& member, const Wait& wait) const {
  const auto& communicators = member.trace().communicators;
  if (wait.communicator < 0 || wait.communicator >= std::ssize(communicators)) return {};
  const auto found = ends_.find(&communicators[wait.communicator]);
  if (found == ends_.end()) return {};
  const auto [group, end] = found->second;
  const auto [awaited, is_new] = awaited_.try_emplace({group, wait.kind});
  if (is_new) awaited->second = yet_to(wait.kind, *group);
  return {group, end, awaited->second};
}

RankSet WaitModel::yet_to(WaitKind kind, const Group& group) const {
  RankSet ranks;
  for (const Rank rank : group.members) {
    const GroupEndpoint* end = group.end_of(rank);
    const Member* member = job_.member(rank);
    const bool gone = member != nullptr && member->is_gone();
    const bool died_in_it = gone && is_live_ && end != nullptr && !is_closed(end) &&
                            end->communicator->state != CommunicatorState::ready;
    const bool did_it =
        kind == WaitKind::close ? is_closed(end) || gone : end != nullptr && !died_in_it;
    if (!did_it) ranks.insert(rank);
  }
  return ranks;
}

const std::map<std::uint64_t, WaitModel::Pending>& WaitModel::pending_of(
    const Member& member) const {
  return pending_[index_of(member)];
}

// Until a batch is launched all of its calls are held, but only those that lack a peer hold it.
const WaitModel::Pending* WaitModel::first_held(const Batch& batch,
                                                bool (WaitModel::*happens)(Node) const) const {
  const Pending* first = nullptr;
  for (const Pending* one : batch.calls) {
    if ((this->*happens)(one->finishes)) continue;
    if (!one->is_entering || !one->meeting->absent.empty()) return one;
    if (first == nullptr) first = one;
  }
  return first;
}

bool WaitModel::can_end(const Blocked& blocked) const {
  const auto found = threads_.find(&blocked);
  return found == threads_.end() || aided_.happens(found->second);
}

bool WaitModel::can_move(const Member& member) const {
  return aided_.happens(moves_[index_of(member)]);
}

}  // namespace ddpdiag
