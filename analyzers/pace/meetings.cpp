#include "analyzers/pace/meetings.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "analyzers/libraries/call_site.h"

namespace ddpdiag {
namespace {

// The latest part of a trace, in which every call has its start.
std::span<const CallStart> latest_starts(const Trace& trace) {
  constexpr std::uint64_t widest_gap = 8;  // A call that was withdrawn leaves one.
  const auto end = trace.starts.end();
  auto first = end;
  while (first != trace.starts.begin() && end - first < std::ptrdiff_t{most_replayed_calls} &&
         (first == end || first->order - first[-1].order < widest_gap))
    --first;
  return {first, end};
}

std::string thread_of(const Trace& trace, const Communicator& end) {
  const auto& calls = end.collectives.empty() ? end.transfers : end.collectives;
  return calls.empty() ? "" : thread_role(trace.site(calls.back().site));
}

// Heartbeats and checkpoints on a thread of their own keep no order with the training's calls.
bool is_used_aside(const Group& group) {
  const Trace& trace = group.ends.front().member->trace();
  const std::string thread = thread_of(trace, *group.ends.front().communicator);
  if (thread.empty()) return false;
  const auto busiest = std::ranges::max_element(trace.communicators, {}, [](const auto& end) {
    return end.collectives.size() + end.transfers.size();
  });
  return thread != thread_of(trace, *busiest);
}

class MeetingFinder {
 public:
  MeetingFinder(const Job& job, const TiedRanks& ranks)
      : job_{job}, index_{job, ranks}, ends_(ranks.size()) {
    for (const WaitHistory* rank : ranks) {
      starts_.push_back(latest_starts(rank->member->trace()));
      found_.calls.emplace_back(starts_.back().size());
    }
  }

  Meetings find() && {
    std::vector<const Group*> groups;
    for (const Group& group : job_.groups) {
      if (group.size == 1 || group.ends.empty() || is_used_aside(group)) continue;
      groups.push_back(&group);
      add_collectives(group);
    }
    for (const Group* group : groups) add_transfers(*group);
    list_parties();
    return std::move(found_);
  }

 private:
  using Transfers = std::vector<TimedCall*>;

  // Null if the call has no start.
  TimedCall* place(std::size_t rank, const Group& group, const Call& call) {
    const std::span<const CallStart> starts = starts_[rank];
    if (starts.empty() || call.order < starts.front().order) return nullptr;
    std::size_t index = call.order - starts.front().order;
    if (index >= starts.size() || starts[index].order != call.order)
      index = std::ranges::lower_bound(starts, call.order, {}, &CallStart::order) - starts.begin();
    if (index == starts.size() || starts[index].order != call.order) return nullptr;
    const auto group_index = static_cast<std::uint32_t>(&group - job_.groups.data());
    return &(found_.calls[rank][index] = {&call, &starts[index], no_meeting, group_index});
  }

  MeetingId add_meetings(std::size_t count, std::size_t size) {
    const auto first = static_cast<MeetingId>(sizes_.size());
    sizes_.insert(sizes_.end(), count, static_cast<std::uint32_t>(size));
    return first;
  }

  void add_collectives(const Group& group) {
    std::vector<std::pair<std::size_t, const Communicator*>> ends;
    std::uint64_t last = UINT64_MAX;
    std::size_t count = most_replayed_calls;
    for (const GroupEndpoint& end : group.ends) {
      const std::optional<std::size_t> rank = index_.of(end.member);
      if (!rank) continue;
      const SharedList<Call>& calls = end.communicator->collectives;
      ends.emplace_back(*rank, end.communicator);
      ends_[*rank].emplace_back(&group, &end);
      last = std::min(last, calls.empty() ? 0 : calls.back().seq);
      count = std::min({count, calls.size(), starts_[*rank].size()});
    }
    if (ends.empty()) return;
    const MeetingId latest = add_meetings(count, ends.size());
    for (const auto& [rank, end] : ends) {
      for (const Call& call : end->collectives) {
        TimedCall* timed = place(rank, group, call);
        if (timed != nullptr && call.seq <= last && last - call.seq < count)
          timed->meeting = latest + static_cast<MeetingId>(last - call.seq);
      }
    }
  }

  void add_transfers(const Group& group) {
    // By sender, receiver and tag: the sends, and the receives.
    std::map<std::tuple<Rank, Rank, int>, std::pair<Transfers, Transfers>> channels;
    for (const GroupEndpoint& end : group.ends) {
      const std::optional<std::size_t> rank = index_.of(end.member);
      if (!rank) continue;
      for (const Call& call : end.communicator->transfers) {
        TimedCall* timed = place(*rank, group, call);
        if (timed == nullptr || call.op.peer < 0) continue;
        const Rank peer = group.rank_at(call.op.peer);
        if (call.op.kind == OpKind::send) {
          channels[{end.rank(), peer, call.tag}].first.push_back(timed);
        } else {
          channels[{peer, end.rank(), call.tag}].second.push_back(timed);
        }
      }
    }
    for (const auto& [key, calls] : channels)
      pair_up(std::get<0>(key), calls.first, std::get<1>(key), calls.second);
  }

  void pair_up(Rank sender, const Transfers& sends, Rank receiver, const Transfers& receives) {
    const std::optional<std::size_t> from = index_.of(job_.member(sender));
    const std::optional<std::size_t> to = index_.of(job_.member(receiver));
    if (!from || !to) {
      for (TimedCall* alone : from ? sends : receives) alone->meeting = add_meetings(1, 1);
      return;
    }
    if (sends.empty() || receives.empty()) return;
    // Send number `index` is receive number `index + shift`. Unsigned sums wrap around.
    std::uint64_t shift = sends.front()->call->seq - receives.front()->call->seq;
    if (sends.front()->call->seq == 0 || receives.front()->call->seq == 0) {
      const auto [sent_by, received_by] = common_moment(*from, *to);
      shift = finished_before(receives, received_by) - finished_before(sends, sent_by);
    }
    for (std::size_t index = 0; index < sends.size(); ++index) {
      if (index + shift < receives.size())
        sends[index]->meeting = receives[index + shift]->meeting = add_meetings(1, 2);
    }
  }

  static std::uint64_t finished_before(const Transfers& calls, std::uint64_t order) {
    const auto last = std::find_if(calls.rbegin(), calls.rend(), [&](const TimedCall* one) {
      return one->call->order < order && one->call->state == CallState::finished;
    });
    return calls.rend() - last;
  }

  // A recorder whose buffer has wrapped no longer numbers transfers. None is taken to be under way
  // at the latest collective of the two ranks, or else at the end. By Call::order.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> common_moment(std::size_t one,
                                                                      std::size_t other) const {
    for (const auto& [group, own] : ends_[one]) {
      for (const auto& [other_group, theirs] : ends_[other]) {
        if (group != other_group) continue;
        const std::uint64_t seq =
            std::min(own->communicator->collective_count, theirs->communicator->collective_count);
        const Call* first = own->collective(seq);
        const Call* second = theirs->collective(seq);
        if (first != nullptr && second != nullptr && holds_start(one, *first) &&
            holds_start(other, *second))
          return {first->order, second->order};
      }
    }
    return {UINT64_MAX, UINT64_MAX};
  }

  [[nodiscard]] bool holds_start(std::size_t rank, const Call& call) const {
    return call.order >= starts_[rank].front().order;
  }

  void list_parties() {
    std::vector<std::uint32_t> counts(sizes_.size());
    for (std::vector<TimedCall>& calls : found_.calls) {
      std::erase_if(calls, [](const TimedCall& one) { return one.call == nullptr; });
      for (const TimedCall& one : calls)
        counts[one.meeting] += one.call->state == CallState::finished ? 1 : 0;
    }
    for (std::size_t meeting = 0; meeting < sizes_.size(); ++meeting) {
      if (counts[meeting] != sizes_[meeting]) sizes_[meeting] = 0;
    }
    found_.first_parties.resize(sizes_.size() + 1);
    std::partial_sum(sizes_.begin(), sizes_.end(), found_.first_parties.begin() + 1);
    found_.parties.resize(found_.first_parties.back());
    std::vector<std::uint32_t> next = found_.first_parties;
    for (std::uint32_t rank = 0; rank < found_.calls.size(); ++rank) {
      for (std::uint32_t index = 0; index < found_.calls[rank].size(); ++index) {
        TimedCall& one = found_.calls[rank][index];
        if (sizes_[one.meeting] == 0 || one.call->state != CallState::finished) {
          one.meeting = no_meeting;
        } else {
          found_.parties[next[one.meeting]++] = {rank, index};
        }
      }
    }
  }

  const Job& job_;
  RankIndex index_;
  std::vector<std::span<const CallStart>> starts_;
  std::vector<std::vector<std::pair<const Group*, const GroupEndpoint*>>> ends_;
  std::vector<std::uint32_t> sizes_{0};  // How many parties each meeting needs.
  Meetings found_;
};

}  // namespace

Meetings find_meetings(const Job& job, const TiedRanks& ranks) {
  return MeetingFinder{job, ranks}.find();
}

}  // namespace ddpdiag
