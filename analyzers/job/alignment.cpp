#include "analyzers/job/alignment.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/model/sides.h"

namespace ddpdiag {
namespace {

template <typename Value>
bool match(Value one, Value other) {
  return one == other || static_cast<std::int64_t>(one) < 0 || static_cast<std::int64_t>(other) < 0;
}

// The first position before `limit` at which two ends differ.
std::optional<std::uint64_t> first_difference(const GroupEndpoint& one, const GroupEndpoint& other,
                                              std::uint64_t limit) {
  auto theirs = other.communicator->collectives.begin();
  const auto their_end = other.communicator->collectives.end();
  for (const Call& call : one.communicator->collectives) {
    while (theirs != their_end && theirs->seq < call.seq) ++theirs;
    if (theirs == their_end || call.seq >= limit) break;
    if (theirs->seq != call.seq) continue;
    if (!agree(call.op, theirs->op) || mix_models(one, call, other, *theirs)) return call.seq;
  }
  return std::nullopt;
}

std::uint64_t first_held(const GroupEndpoint& end) {
  const auto& calls = end.communicator->collectives;
  return calls.empty() ? end.communicator->collective_count + 1 : calls.front().seq;
}

bool mirrors(OpKind kind, int peer, int tag, const GroupEndpoint& end, const Call& transfer) {
  return kind != transfer.op.kind && peer == end.communicator->group_rank && tag == transfer.tag;
}

bool is_open(const Call& call) { return call.state != CallState::finished; }

void pair_by_count(Partner& partner, const GroupEndpoint& end, const Call& transfer) {
  const Communicator& theirs = *partner.end->communicator;
  for (const Call& call : theirs.transfers) {
    if (call.seq == transfer.seq && mirrors(call.op.kind, call.op.peer, call.tag, end, transfer))
      partner.call = &call;
  }
  const auto has_made_it = [&](const Channel& channel) {
    return mirrors(channel.kind, channel.peer, channel.tag, end, transfer) &&
           channel.count >= transfer.seq;
  };
  partner.was_made = partner.call != nullptr || std::ranges::any_of(theirs.channels, has_made_it);
}

// Without counts, the unfinished transfers of a channel's two ends can only be paired in turn.
void pair_unfinished(Partner& partner, const GroupEndpoint& end, const Call& transfer) {
  auto earlier = std::ranges::count_if(end.communicator->transfers, [&](const Call& call) {
    return is_open(call) && call.order < transfer.order && call.op.kind == transfer.op.kind &&
           call.op.peer == transfer.op.peer && call.tag == transfer.tag;
  });
  for (const Call& call : partner.end->communicator->transfers) {
    const int peer = call.op.peer < 0 ? end.communicator->group_rank : call.op.peer;
    if (is_open(call) && mirrors(call.op.kind, peer, call.tag, end, transfer) && earlier-- == 0)
      partner.call = &call;
  }
  partner.was_made = partner.call != nullptr;
}

// NCCL finishes a batch as a whole, so one of its transfers may be done and only wait for another.
// Recorders do not all mark a batch, but its transfers come from one place in the program.
void allow_for_batch(Partner& partner, const Group& group, const GroupEndpoint& end,
                     const Call& transfer) {
  const auto has_answered = [&](const Call& call) {
    return mirrors(call.op.kind, call.op.peer, call.tag, end, transfer);
  };
  if (std::ranges::none_of(partner.end->communicator->transfers, has_answered)) return;
  const Trace& trace = end.member->trace();
  const std::string place = place_key(trace.site(transfer.site));
  std::set<std::pair<SiteId, Rank>> open;
  for (const Call& call : end.communicator->transfers) {
    if (is_open(call)) open.insert({call.site, group.rank_at(call.op.peer)});
  }
  RankSet peers;
  for (const auto& [site, peer] : open) {
    if (peer >= 0 && place_key(trace.site(site)) == place) peers.insert(peer);
  }
  if (peers.size() < 2) return;
  if (std::exchange(partner.call, nullptr) != nullptr) return;
  partner.was_made.reset();
  partner.candidates = std::move(peers);
}

}  // namespace

bool agree(const Operation& one, const Operation& other) {
  if (one.kind == OpKind::unknown || other.kind == OpKind::unknown) return true;
  return one.kind == other.kind && match(one.type, other.type) && match(one.count, other.count) &&
         match(one.peer, other.peer) && match(one.reduction, other.reduction);
}

bool mix_models(const GroupEndpoint& one_end, const Call& one, const GroupEndpoint& other_end,
                const Call& other) {
  return one.model != other.model && one.model != 0 && other.model != 0 &&
         phase_of(one_end.member->trace(), one) == Phase::backward &&
         phase_of(other_end.member->trace(), other) == Phase::backward;
}

std::optional<std::uint64_t> first_mismatch(const Group& group) {
  if (group.ends.size() < 2) return std::nullopt;
  // The end that reaches furthest and the one that remembers longest cover what the others share.
  const GroupEndpoint& furthest = *std::ranges::max_element(
      group.ends, {}, [](const GroupEndpoint& end) { return end.communicator->collective_count; });
  const GroupEndpoint& longest = *std::ranges::min_element(group.ends, {}, first_held);
  std::optional<std::uint64_t> first;
  for (const GroupEndpoint* reference : {&furthest, &longest}) {
    std::unordered_set<const void*> compared{reference->communicator->collectives.identity()};
    for (const GroupEndpoint& end : group.ends) {
      if (!compared.insert(end.communicator->collectives.identity()).second) continue;
      if (const auto seq = first_difference(*reference, end, first.value_or(UINT64_MAX)))
        first = seq;
    }
    if (first_held(furthest) == first_held(longest)) break;
  }
  return first;
}

std::optional<LostMismatch> lost_mismatch(const Group& group) {
  std::uint64_t all_held_from = 0;
  for (const GroupEndpoint& end : group.ends)
    all_held_from = std::max(all_held_from, first_held(end));
  std::uint64_t matched = 0;
  for (std::size_t index = 0; matched + 1 < all_held_from; ++index) {
    std::map<std::uint64_t, RankSet> by_hash;
    std::uint64_t seq = 0;
    for (const GroupEndpoint& end : group.ends) {
      if (index >= end.communicator->checkpoints.size()) continue;
      const Checkpoint& checkpoint = end.communicator->checkpoints[index];
      by_hash[checkpoint.hash].insert(end.rank());
      seq = checkpoint.seq;
    }
    if (by_hash.empty()) break;
    if (by_hash.size() > 1) return LostMismatch{matched + 1, seq, minority_of(by_hash).ranks};
    matched = seq;
  }
  return std::nullopt;
}

Partner partner_of(const Group& group, const GroupEndpoint& end, const Call& transfer) {
  Partner partner{group.rank_at(transfer.op.peer)};
  if (partner.rank < 0) {
    partner.candidates = group.members.without({end.rank()});
    return partner;
  }
  partner.end = group.end_of(partner.rank);
  if (partner.end == nullptr) {
    partner.was_made = false;
    return partner;
  }
  const auto& channels = partner.end->communicator->channels;
  const bool on_gpu = group.backend == "nccl";
  // A recorder has no counts once its buffer has wrapped, and misses transfers of Gloo.
  const bool both_count =
      end.member->trace().source == TraceSource::shim || (on_gpu && !channels.empty());
  if (transfer.seq != 0 && both_count) {
    pair_by_count(partner, end, transfer);
  } else {
    pair_unfinished(partner, end, transfer);
    if (on_gpu) allow_for_batch(partner, group, end, transfer);
  }
  const auto takes_any_source = [](const Channel& channel) { return channel.peer < 0; };
  if (partner.was_made == false && transfer.op.kind == OpKind::send &&
      std::ranges::any_of(channels, takes_any_source)) {
    partner.was_made.reset();
    partner.candidates = {partner.rank};
  }
  return partner;
}

bool transfer_mismatch(const Group& group, const Call& one, const Call& other) {
  const Operation& sent = one.op.kind == OpKind::send ? one.op : other.op;
  const Operation& received = one.op.kind == OpKind::send ? other.op : one.op;
  if (!match(sent.type, received.type) || routes_differ(one, other)) return true;
  // Gloo lets a receive be larger than its send.
  return !match(sent.count, received.count) &&
         (group.backend != "gloo" || sent.count > received.count);
}

}  // namespace ddpdiag
